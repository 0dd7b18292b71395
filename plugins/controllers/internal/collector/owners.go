package collector

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/mirror"
)

// catchUpWith returns once the mirror shows the stored dependents that were made before it showed owner.
// For a stored owner it always does, but an extension server's watch can be ahead of the store's.
func (c *Collector) catchUpWith(ctx context.Context, owner *mirror.Object) error {
	if !owner.Remote {
		return nil
	}
	return c.Store.CatchUp(ctx, c.Mirror)
}

func refersTo(owner *mirror.Object) func(metav1.OwnerReference) bool {
	return func(r metav1.OwnerReference) bool { return r.UID == owner.UID }
}

// orphanDependents releases an owner once nothing refers to it.
func (c *Collector) orphanDependents(ctx context.Context, owner *mirror.Object) error {
	if err := c.catchUpWith(ctx, owner); err != nil {
		return err
	}
	remote, err := c.remoteDependents(ctx, owner)
	if err != nil {
		return err
	}
	var orphaning errgroup.Group
	orphaning.SetLimit(api.Parallelism)
	for _, dependent := range append(c.Mirror.Dependents(owner.UID), remote...) {
		orphaning.Go(func() error {
			current, err := c.read(ctx, dependent)
			if current == nil {
				return err
			}
			others := slices.DeleteFunc(slices.Clone(current.OwnerReferences), refersTo(owner))
			if len(others) == len(current.OwnerReferences) {
				return nil
			}
			return c.Client.SetOwners(ctx, current, others)
		})
	}
	if err := orphaning.Wait(); err != nil {
		return err
	}
	return c.release(ctx, owner, orphan)
}

// awaitDependents releases an owner once no dependent blocks its deletion.
func (c *Collector) awaitDependents(ctx context.Context, owner *mirror.Object) error {
	if err := c.catchUpWith(ctx, owner); err != nil {
		return err
	}
	if blocked(c.Mirror, owner, c.Mirror.Dependents(owner.UID)) {
		return nil
	}
	remote, err := c.remoteDependents(ctx, owner)
	if err != nil {
		return err
	}
	if blocked(c.Mirror, owner, remote) {
		c.queue.AddAfter(owner.UID, recheckAfter)
		return nil
	}
	return c.release(ctx, owner, foreground)
}

func (c *Collector) release(ctx context.Context, owner *mirror.Object, finalizer string) error {
	current, err := c.read(ctx, owner)
	if !current.Awaits(finalizer) {
		return err
	}
	return c.Client.RemoveFinalizer(ctx, current, finalizer)
}

// remoteDependents asks the extension servers, whose watches keep no order with the store's. It fails
// while one of them can't be asked.
func (c *Collector) remoteDependents(ctx context.Context, owner *mirror.Object) ([]*mirror.Object, error) {
	if !c.Mirror.HasRemotes() {
		return nil, nil
	}
	catalog, err := c.Discovery.Refresh(ctx)
	if err == nil {
		err = c.Mirror.Incomplete(catalog)
	}
	if err != nil {
		return nil, err
	}
	var dependents []*mirror.Object
	for _, resource := range c.Mirror.RemoteResources(catalog) {
		if owner.Namespace != "" && !resource.Namespaced {
			continue
		}
		objects, err := c.Client.List(ctx, resource, owner.Namespace)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if slices.ContainsFunc(object.OwnerReferences, refersTo(owner)) {
				dependents = append(dependents, mirror.SummarizeRemote(object))
			}
		}
	}
	return dependents, nil
}

// blocked reports whether owner must wait for any of the dependents. It does not wait for one that
// waits for it in turn, or neither would ever go.
func blocked(m *mirror.Mirror, owner *mirror.Object, dependents []*mirror.Object) bool {
	return slices.ContainsFunc(dependents, func(dependent *mirror.Object) bool {
		return blocks(dependent, owner) && !waitsFor(m, dependent, owner.UID, map[types.UID]bool{})
	})
}

func blocks(dependent, owner *mirror.Object) bool {
	blocking := func(r metav1.OwnerReference) bool {
		return r.UID == owner.UID && r.BlockOwnerDeletion != nil && *r.BlockOwnerDeletion
	}
	return owner.CanOwn(dependent.Namespace) && slices.ContainsFunc(dependent.Owners, blocking)
}

// waitsFor reports whether a chain of foreground deletions leads from o down to target.
func waitsFor(m *mirror.Mirror, o *mirror.Object, target types.UID, visited map[types.UID]bool) bool {
	if !o.Awaits(foreground) || visited[o.UID] {
		return false
	}
	visited[o.UID] = true
	return slices.ContainsFunc(m.Dependents(o.UID), func(dependent *mirror.Object) bool {
		return blocks(dependent, o) && (dependent.UID == target || waitsFor(m, dependent, target, visited))
	})
}
