package namespaces

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

const (
	// rounds is enough to delete the Pods, to delete all else, and to find nothing.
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
	return slices.DeleteFunc(slices.Clone(s.objects), func(o *api.Object) bool {
		return o.DeletionTimestamp != nil || hasPods && !isPod(o)
	})
}

// finish empties a terminating namespace, and then takes the "kubernetes" finalizer off it. One that other
// finalizers hold after that is kept empty, since a create that was admitted earlier may commit late.
func (c *Controller) finish(ctx context.Context, namespace *corev1.Namespace) error {
	released := !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes)
	if released {
		c.setFinalized(namespace.Name, true) // It can go at any moment.
	}
	left, err := c.empty(ctx, namespace.Name, namespace.UID)
	if left == nil {
		if err == nil {
			c.queue.Add(namespace.Name) // It went meanwhile, and its content has not.
		}
		return err
	}
	path := namespaces.Path("", namespace.Name)
	done := err == nil && len(left.objects) == 0
	if done && released {
		return nil
	}
	// Conditions are for a namespace that someone will see, so most are never given any.
	if !released && (!done || len(namespace.Status.Conditions) > 0) {
		changed := setConditions(&namespace.Status, *left, metav1.Now())
		if changed {
			// The mirror shows this write, which brings the namespace back here.
			return errors.Join(err, c.Client.Update(ctx, path+"/status", namespace))
		}
	}
	if !done {
		c.queue.AddAfter(namespace.Name, recheckAfter)
		return err
	}
	c.setFinalized(namespace.Name, true)
	namespace.Spec.Finalizers = slices.DeleteFunc(namespace.Spec.Finalizers, func(f corev1.FinalizerName) bool {
		return f == corev1.FinalizerKubernetes
	})
	return kube.IgnoreAbsent(c.Client.Update(ctx, path+"/finalize", namespace), namespace.Name)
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
		current, err := api.Find[corev1.Namespace](ctx, c.Client, namespaces, "", name)
		if err != nil || current != nil && current.UID != uid || current == nil && uid != "" {
			return nil, err
		}
		failures := inParallel(doomed, func(o *api.Object) error {
			err := c.Client.DeleteUnchanged(ctx, o, metav1.DeletePropagationBackground)
			if kube.StatusOf(err).Code != http.StatusConflict {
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
	resources, undeletable := toList(catalog, inUse, c.Mirror.RemoteVersions())
	found := &survey{undiscovered: errors.Join(c.Mirror.Incomplete(catalog), unserved(undeletable))}
	var mu sync.Mutex
	var blind error
	type identity struct {
		resource schema.GroupResource
		name     string
		uid      types.UID
	}
	seen := map[identity]bool{}
	found.failures = inParallel(resources, func(r api.Resource) error {
		objects, err := c.Client.List(ctx, r, namespace)
		mu.Lock()
		defer mu.Unlock()
		for _, o := range objects {
			if id := (identity{r.GroupResource(), o.Name, o.UID}); !seen[id] {
				seen[id], found.objects = true, append(found.objects, o)
			}
		}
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

// toList returns the resources that may have objects in a namespace, and the part of inUse that none of them covers.
func toList(
	catalog *api.Catalog, inUse map[string]bool, remote map[schema.GroupVersion]bool,
) (resources []api.Resource, uncovered map[string]bool) {
	uncovered = maps.Clone(inUse)
	for _, preferred := range catalog.Resources {
		name, versions := preferred.GroupResource().String(), catalog.Versions(preferred.GroupResource())
		used, custom := inUse[name]
		// A CRD may have the name of a built-in resource or an extension server's. Then its being unused says
		// nothing of the other, and each version may hold different objects.
		shared := custom && (strings.HasSuffix(preferred.Group, ".k8s.io") ||
			slices.ContainsFunc(versions, func(r api.Resource) bool { return remote[r.GroupVersion()] }))
		switch {
		case shared:
		case custom && !used, name == "events.events.k8s.io": // The core group has the same Events.
			continue
		default:
			versions = versions[:1]
		}
		for _, r := range versions {
			if r.Namespaced && r.Supports("list", "delete") {
				resources = append(resources, r)
				delete(uncovered, name)
			}
		}
	}
	return resources, uncovered
}

func unserved(inUse map[string]bool) error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(inUse)), func(name string) bool { return !inUse[name] })
	if len(names) == 0 {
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
