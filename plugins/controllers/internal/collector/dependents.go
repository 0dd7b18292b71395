package collector

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/mirror"
)

// standing is what an owner means for its dependent.
type standing int

const (
	present standing = iota
	// waiting is an owner in a foreground deletion.
	waiting
	gone
)

func kindOf(reference metav1.OwnerReference) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
}

// looksOwned spares the usual object any request: keeping it on the mirror's word loses nothing.
func (c *Collector) looksOwned(o *mirror.Object) bool {
	return !slices.ContainsFunc(o.Owners, func(reference metav1.OwnerReference) bool {
		owner := c.Mirror.Get(reference.UID)
		return owner == nil || owner.Awaits(foreground) || owner.Name != reference.Name ||
			owner.Kind != kindOf(reference).GroupKind() || !owner.CanOwn(o.Namespace)
	})
}

// collect deletes an object that has no owner left, or else drops its references to those that it has
// lost. Either write fails if the object has changed since its owners were read from it, as when it is
// adopted or orphaned meanwhile.
func (c *Collector) collect(ctx context.Context, o *mirror.Object) error {
	current, err := c.read(ctx, o)
	if current == nil || current.DeletionTimestamp != nil {
		return err
	}
	var kept []metav1.OwnerReference
	var doubts error
	awaited := false
	for _, reference := range current.OwnerReferences {
		owner, err := c.standingOf(ctx, reference, current.Namespace)
		doubts = errors.Join(doubts, err)
		if err != nil || owner == present {
			kept = append(kept, reference)
		}
		awaited = awaited || owner == waiting
	}
	switch {
	case len(kept) > 0 && len(kept) < len(current.OwnerReferences):
		return errors.Join(doubts, c.Client.SetOwners(ctx, current, kept))
	case len(kept) == len(current.OwnerReferences):
		if doubts == nil && !c.looksOwned(o) {
			c.queue.AddAfter(o.UID, recheckAfter)
		}
		return doubts
	}
	if awaited {
		if err := c.catchUpWith(ctx, o); err != nil {
			return err
		}
	}
	policy := metav1.DeletePropagationBackground
	switch {
	case slices.Contains(current.Finalizers, orphan):
		policy = metav1.DeletePropagationOrphan
	case slices.Contains(current.Finalizers, foreground), awaited && c.Mirror.HasDependents(o.UID):
		policy = metav1.DeletePropagationForeground
	}
	c.Logger.Debug("deleting an object whose owners are gone",
		"kind", o.Kind.String(), "namespace", o.Namespace, "name", o.Name)
	return c.Client.DeleteUnchanged(ctx, current, policy)
}

// standingOf answers from a current read, or fails.
func (c *Collector) standingOf(
	ctx context.Context, reference metav1.OwnerReference, namespace string,
) (standing, error) {
	owner, err := c.Discovery.Read(ctx, kindOf(reference), namespace, reference.Name)
	switch {
	case errors.Is(err, api.ErrNotServed) && c.leftWithItsKind(ctx, reference, namespace):
		return gone, nil
	case err != nil:
		return present, err
	case owner == nil || owner.UID != reference.UID:
		return gone, nil
	case owner.Awaits(foreground):
		return waiting, nil
	}
	return present, nil
}

// leftWithItsKind covers the deletion of a CRD, after which only storage can confirm that its objects are gone.
func (c *Collector) leftWithItsKind(ctx context.Context, reference metav1.OwnerReference, namespace string) bool {
	c.mu.Lock()
	owner := c.departed[reference.UID]
	c.mu.Unlock()
	if owner == nil || !owner.CanOwn(namespace) {
		return false
	}
	lacks, err := c.Store.Lacks(ctx, owner)
	return err == nil && lacks
}
