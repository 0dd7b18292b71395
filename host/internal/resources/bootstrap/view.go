package bootstrap

import (
	"context"
	"fmt"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// sightTimeout ends the wait for an object that someone deleted before the cache showed it, so
// that the hook is tried again.
const sightTimeout = 10 * time.Second

// view is the host's cache of one kind.
type view struct {
	informer cache.SharedIndexInformer
}

func (v view) awaitSync(ctx context.Context) error {
	select {
	case <-v.informer.HasSyncedChecker().Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// get returns the cache's own copy, or nil.
func (v view) get(name cache.ObjectName) metav1.Object {
	item, _, _ := v.informer.GetStore().GetByKey(name.String()) // An informer's store never fails.
	object, _ := item.(metav1.Object)
	return object
}

// await returns when the cache holds each object at its revision or a later one. It empties pending.
func (v view) await(ctx context.Context, pending map[cache.ObjectName]uint64) error {
	if v.crossOff(pending) {
		return nil
	}
	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	handler, err := v.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    notify,
		UpdateFunc: func(_, object any) { notify(object) },
	})
	if err != nil {
		return err
	}
	defer func() { _ = v.informer.RemoveEventHandler(handler) }() // It fails only for a foreign handle.

	ctx, cancel := context.WithTimeout(ctx, sightTimeout)
	defer cancel()
	for !v.crossOff(pending) {
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("waiting for the host's cache to show %d written objects: %w", len(pending), ctx.Err())
		}
	}
	return nil
}

// crossOff removes what the cache already shows, and reports whether nothing is left.
func (v view) crossOff(pending map[cache.ObjectName]uint64) bool {
	for name, revision := range pending {
		if object := v.get(name); object != nil && revisionOf(object) >= revision {
			delete(pending, name)
		}
	}
	return len(pending) == 0
}

func revisionOf(object metav1.Object) uint64 {
	revision, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64) // The host's are all numbers.
	return revision
}
