package namespaces

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
)

const (
	// rounds is enough to delete the Pods, to delete the rest, and to find nothing.
	rounds = 3
	// recheckAfter is for content whose end the mirror does not show.
	recheckAfter = 5 * time.Second
)

// survey is what current reads found in a namespace.
type survey struct {
	objects []*api.Object
	// undiscovered says why there may be more. failures are the reads and deletes that went wrong.
	undiscovered error
	failures     []error
}

func (s survey) err() error { return errors.Join(s.undiscovered, errors.Join(s.failures...)) }

// next returns what to delete now. Pods go first, so that none outlives its NetworkPolicies or Secrets.
func (s survey) next() []*api.Object {
	isPod := func(o *api.Object) bool { return o.Resource.Group == "" && o.Resource.Resource == "pods" }
	hasPods := slices.ContainsFunc(s.objects, isPod)
	return slices.DeleteFunc(slices.Clone(s.objects), func(o *api.Object) bool { return o.DeletionTimestamp != nil || hasPods && !isPod(o) })
}

// finish empties a terminating namespace, and then takes the "kubernetes" finalizer off it.
func (c *Controller) finish(ctx context.Context, namespace *corev1.Namespace) error {
	if !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) {
		return nil
	}
	left, err := c.empty(ctx, namespace.Name, namespace.UID)
	if left == nil {
		return err
	}
	path := namespaces.Path("", namespace.Name)
	done := err == nil && len(left.objects) == 0
	// Conditions are for a namespace that someone will see, so most are never given any.
	if (!done || len(namespace.Status.Conditions) > 0) && setConditions(&namespace.Status, *left, metav1.Now()) {
		// The mirror shows this write, which brings the namespace back here.
		return errors.Join(err, c.Client.Update(ctx, path+"/status", namespace))
	}
	if !done {
		c.queue.AddAfter(namespace.Name, recheckAfter)
		return err
	}
	c.setFinalized(namespace.Name, true)
	namespace.Spec.Finalizers = slices.DeleteFunc(namespace.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
	return api.IgnoreAbsent(c.Client.Update(ctx, path+"/finalize", namespace), namespace.Name)
}

// empty deletes the content of the namespace with that UID or, if uid is empty, of one that is gone.
// It returns what is left, or nil if it could not tell.
func (c *Controller) empty(ctx context.Context, name string, uid types.UID) (*survey, error) {
	for round := 1; ; round++ {
		found, err := c.survey(ctx, name)
		if err != nil {
			return nil, err
		}
		doomed := found.next()
		if len(doomed) == 0 || round == rounds {
			return found, found.err()
		}
		// This read follows the survey, so what that found is not of a new namespace with the same name.
		if current, err := c.read(ctx, name); err != nil || current != nil && current.UID != uid || current == nil && uid != "" {
			return nil, err
		}
		failures := inParallel(doomed, func(o *api.Object) error {
			if err := c.Client.Delete(ctx, o, metav1.DeletePropagationBackground); !apierrors.IsConflict(err) {
				return err
			}
			return nil // It has changed, and the next survey finds it again.
		})
		if len(failures) > 0 {
			found.failures = append(found.failures, failures...)
			return found, found.err()
		}
	}
}

func (c *Controller) survey(ctx context.Context, namespace string) (*survey, error) {
	catalog, err := c.Discovery.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	inUse, err := c.Store.DefinitionsInUse(ctx, c.Mirror, namespace)
	if err != nil {
		return nil, err
	}
	remote := c.Mirror.RemoteResources(catalog)
	var resources []api.Resource
	for _, r := range catalog.Resources {
		name := r.GroupResource().String()
		used, custom := inUse[name]
		if !r.Namespaced || !r.Supports("list", "delete") || name == "events.events.k8s.io" { // The core group has the same Events.
			continue
		}
		if used || !custom || slices.ContainsFunc(remote, func(other api.Resource) bool { return other.GroupResource() == r.GroupResource() }) {
			resources = append(resources, r)
		}
		delete(inUse, name)
	}
	found := &survey{undiscovered: errors.Join(c.Mirror.Incomplete(catalog), unserved(inUse))}
	var mu sync.Mutex
	var blind error
	found.failures = inParallel(resources, func(r api.Resource) error {
		objects, _, err := c.Client.List(ctx, r, namespace)
		mu.Lock()
		defer mu.Unlock()
		found.objects = append(found.objects, objects...)
		if err != nil {
			err = fmt.Errorf("listing %s: %w", r.GroupResource(), err)
			if r.Group == "" && r.Resource == "pods" {
				blind = err // Nothing else may go while Pods might be there.
			}
		}
		return err
	})
	return found, blind
}

func unserved(inUse map[string]bool) error {
	var names []string
	for name, used := range inUse {
		if used {
			names = append(names, name)
		}
	}
	if slices.Sort(names); len(names) == 0 {
		return nil
	}
	return fmt.Errorf("the namespace has objects of %v, of which no version is served", names)
}

// inParallel calls do for every item, and returns the errors.
func inParallel[Item any](items []Item, do func(Item) error) []error {
	var group errgroup.Group
	group.SetLimit(api.Parallelism)
	failures := make([]error, len(items))
	for i, item := range items {
		group.Go(func() error {
			failures[i] = do(item)
			return nil
		})
	}
	_ = group.Wait() // No call fails.
	return slices.DeleteFunc(failures, func(err error) bool { return err == nil })
}
