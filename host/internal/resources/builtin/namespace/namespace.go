// Package namespace deletes a namespace in two steps, so that its content can be cleared in between.
package namespace

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/dryrun"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

var resource = core.Resource("namespaces")

// Finalized reports whether everything that lives in the namespace has let go of it.
func Finalized(object runtime.Object) bool {
	return len(object.(*core.Namespace).Spec.Finalizers) == 0
}

// Deleter serves DELETE for namespaces.
type Deleter struct{ namespaces *registry.Objects }

// NewDeleter returns a Deleter over the stored namespaces.
func NewDeleter(namespaces *registry.Objects) *Deleter { return &Deleter{namespaces} }

// Delete marks an active namespace Terminating, and removes a terminating one once it is finalized.
func (d *Deleter) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	seen, err := d.namespaces.Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, false, err
	}
	namespace := seen.(*core.Namespace)
	pinned, err := pin(options, namespace)
	switch {
	case err != nil:
		return nil, false, err
	case namespace.DeletionTimestamp == nil:
		terminating, err := d.terminate(ctx, name, validate, pinned)
		return terminating, false, err
	case Finalized(namespace):
		return d.namespaces.Delete(ctx, name, validate, pinned)
	default:
		return namespace, false, nil
	}
}

// pin checks the request's preconditions, and returns options that match no later namespace of that name.
func pin(options *metav1.DeleteOptions, namespace *core.Namespace) (*metav1.DeleteOptions, error) {
	var pinned metav1.DeleteOptions
	if options != nil {
		pinned = *options
	}
	var wanted metav1.Preconditions
	if pinned.Preconditions != nil {
		wanted = *pinned.Preconditions
	}
	mismatch := func(field, want, have string) error {
		//nolint:staticcheck // The capital is part of the wire message.
		return apierrors.NewConflict(resource, namespace.Name, fmt.Errorf("Precondition failed: %[1]s in precondition: %[2]s, %[1]s in object meta: %[3]s", field, want, have))
	}
	if wanted.UID != nil && *wanted.UID != namespace.UID {
		return nil, mismatch("UID", string(*wanted.UID), string(namespace.UID))
	}
	if wanted.ResourceVersion != nil && *wanted.ResourceVersion != namespace.ResourceVersion {
		return nil, mismatch("ResourceVersion", *wanted.ResourceVersion, namespace.ResourceVersion)
	}
	wanted.UID = &namespace.UID
	pinned.Preconditions = &wanted
	return &pinned, nil
}

func (d *Deleter) terminate(ctx context.Context, name string, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, error) {
	target := store.Target{Name: name, Preconditions: options.Preconditions, DryRun: dryrun.IsDryRun(options.DryRun)}
	result, err := d.namespaces.Collection().Write(ctx, target, func(ctx context.Context, current runtime.Object) (store.Change, error) {
		if current == nil {
			return store.Change{}, apierrors.NewNotFound(resource, name)
		}
		if validate != nil {
			if err := validate(ctx, current); err != nil {
				return store.Change{}, err
			}
		}
		namespace := current.(*core.Namespace)
		if namespace.DeletionTimestamp == nil {
			namespace.DeletionTimestamp = new(metav1.Now())
		}
		namespace.Status.Phase = core.NamespaceTerminating
		namespace.Finalizers = withPropagation(namespace.Finalizers, options)
		return store.Change{Object: namespace}, nil
	})
	return result.Object, err
}

// withPropagation leaves the one garbage collection finalizer, if any, that the request chose.
// Unlike for other kinds, orphanDependents=false chooses the foreground.
func withPropagation(finalizers []string, options *metav1.DeleteOptions) []string {
	policy := options.PropagationPolicy
	if orphan := options.OrphanDependents; orphan != nil { //nolint:staticcheck // Clients still send it.
		policy = new(metav1.DeletePropagationForeground)
		if *orphan {
			policy = new(metav1.DeletePropagationOrphan)
		}
	}
	if policy == nil {
		return finalizers
	}
	var chosen string
	switch *policy {
	case metav1.DeletePropagationOrphan:
		chosen = metav1.FinalizerOrphanDependents
	case metav1.DeletePropagationForeground:
		chosen = metav1.FinalizerDeleteDependents
	}
	finalizers = slices.DeleteFunc(finalizers, func(finalizer string) bool {
		return finalizer != chosen && (finalizer == metav1.FinalizerOrphanDependents || finalizer == metav1.FinalizerDeleteDependents)
	})
	if chosen != "" && !slices.Contains(finalizers, chosen) {
		finalizers = append(finalizers, chosen)
	}
	return finalizers
}
