package main

import (
	"context"
	"fmt"
	"html"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pageLabel holds the name of the page that a ConfigMap renders.
const pageLabel = "example.com/page"

// reconciler has no code for a deleted Website: the owner references leave that to the garbage collector.
type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site := &Website{}
	if err := r.Get(ctx, request.NamespacedName, site); err != nil || site.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	for _, page := range site.Spec.Pages {
		if err := r.render(ctx, site, page); err != nil {
			return ctrl.Result{}, err
		}
	}
	if err := r.prune(ctx, site); err != nil {
		return ctrl.Result{}, err
	}
	before := site.clone()
	site.Status.ObservedGeneration = site.Generation
	return ctrl.Result{}, client.IgnoreNotFound(r.Status().Patch(ctx, site, client.MergeFrom(before)))
}

func (r reconciler) render(ctx context.Context, site *Website, page string) error {
	rendered := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name + "." + page},
	}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, rendered, func() error {
		rendered.Data = map[string]string{
			"index.html": fmt.Sprintf("<h1>%s: %s</h1>", html.EscapeString(site.Spec.Title), page),
		}
		if rendered.ResourceVersion != "" {
			return nil // Adopting it again would undo an orphaning that this cache has yet to see.
		}
		rendered.Labels = map[string]string{pageLabel: page}
		return ctrl.SetControllerReference(site, rendered, r.Scheme())
	})
	return err
}

// prune deletes the pages that the spec no longer lists.
func (r reconciler) prune(ctx context.Context, site *Website) error {
	var pages corev1.ConfigMapList
	if err := r.List(ctx, &pages, client.InNamespace(site.Namespace), client.HasLabels{pageLabel}); err != nil {
		return err
	}
	for _, page := range pages.Items {
		if metav1.IsControlledBy(&page, site) && !slices.Contains(site.Spec.Pages, page.Labels[pageLabel]) {
			if err := r.Delete(ctx, &page); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}
