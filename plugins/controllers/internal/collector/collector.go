// Package collector deletes the objects whose owners are gone, and finishes foreground and orphaning deletions.
package collector

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/mirror"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

const (
	foreground = metav1.FinalizerDeleteDependents
	orphan     = metav1.FinalizerOrphanDependents

	// recheckAfter is for an owner that exists but is not mirrored, whose deletion would go unnoticed.
	recheckAfter = 30 * time.Second
)

// Collector is the garbage collector.
type Collector struct {
	mirror.Env
	queue *kube.Queue[types.UID]

	mu sync.Mutex
	// departed holds the stored owners that were seen to go, while they have dependents.
	departed map[types.UID]*mirror.Object
	// unserved holds the objects that wait for a kind to be served.
	unserved map[types.UID]struct{}
}

// New subscribes to the mirror.
func New(env mirror.Env) *Collector {
	c := &Collector{Env: env, departed: map[types.UID]*mirror.Object{}, unserved: map[types.UID]struct{}{}}
	c.queue = kube.NewQueue(c.reconcile, kube.QueueOptions{Workers: api.Parallelism, Logger: env.Logger})
	env.Mirror.Subscribe(c.observe)
	return c
}

// Run needs a loaded mirror, and works until ctx ends.
func (c *Collector) Run(ctx context.Context) { c.queue.Run(ctx) }

func (c *Collector) observe(change mirror.Change) {
	o := change.Object()
	c.remember(change)
	if change.New != nil && (len(o.Owners) > 0 || o.Awaits(foreground) || o.Awaits(orphan)) {
		c.queue.Add(o.UID)
	}
	if change.New == nil || o.Awaits(foreground) {
		for _, dependent := range c.Mirror.Dependents(o.UID) {
			c.queue.Add(dependent.UID)
		}
	}
	if change.Old != nil {
		for _, owner := range change.Old.Owners {
			if c.Mirror.Get(owner.UID).Awaits(foreground) {
				c.queue.Add(owner.UID)
			}
		}
	}
}

func (c *Collector) remember(change mirror.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := change.Object()
	if change.New == nil && !o.Remote && c.Mirror.HasDependents(o.UID) {
		c.departed[o.UID] = o
	}
	if change.Old != nil {
		for _, owner := range change.Old.Owners {
			if !c.Mirror.HasDependents(owner.UID) {
				delete(c.departed, owner.UID)
			}
		}
	}
	if o.Kind == mirror.Definition || o.Kind == mirror.APIService {
		for uid := range c.unserved {
			c.queue.ResetBackoff(uid)
			c.queue.Add(uid)
		}
	}
}

func (c *Collector) reconcile(ctx context.Context, uid types.UID) (err error) {
	o := c.Mirror.Get(uid)
	switch {
	case o == nil:
	case o.Awaits(orphan):
		err = c.orphanDependents(ctx, o)
	case o.Awaits(foreground):
		err = c.awaitDependents(ctx, o)
	case !o.Deleting && !c.looksOwned(o):
		err = c.collect(ctx, o)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.unserved, uid)
	if err == nil {
		return nil
	}
	if errors.Is(err, api.ErrNotServed) {
		c.unserved[uid] = struct{}{}
	}
	return fmt.Errorf("%s %s/%s: %w", o.Kind, o.Namespace, o.Name, err)
}

// read returns the current state of a mirrored object, or nil if it is gone.
func (c *Collector) read(ctx context.Context, o *mirror.Object) (*api.Object, error) {
	current, err := c.Discovery.Read(ctx, o.Kind.WithVersion(o.Version), o.Namespace, o.Name)
	if current == nil || current.UID != o.UID {
		return nil, err
	}
	return current, nil
}
