package server

import (
	"context"
	"sync"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecheck"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/roles"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

// clusterIdentity binds the data directory only once every plugin has started, so that a start that
// fails on a mistaken choice does not.
func clusterIdentity(h *host) component {
	following, stopFollowing := context.WithCancel(context.Background())
	var follower sync.WaitGroup
	return component{
		Start: func(ctx context.Context, _ *generation) error {
			if err := h.Bound.Settle(ctx); err != nil {
				return err
			}
			follower.Go(func() { h.Bound.Follow(following) })
			return nil
		},
		Stop: func() {
			stopFollowing()
			follower.Wait()
		},
	}
}

// bindStore makes all the host's calls to storage go through h.Bound.
func (h *host) bindStore(keys storecopy.Keyspace) {
	checkKeys := func(ctx context.Context, private bool) error {
		if err := h.Ring.Unlock(ctx, keys.Store, keys.Prefix); err != nil {
			return err
		}
		return h.checkKeys(ctx, private)
	}
	h.Bound = storecheck.Bind(storecheck.BindOptions{
		Keys: keys, Dir: h.dir, CheckKeys: checkKeys, End: h.fail, Logger: h.Logger,
		Backend: func() (datadir.Backend, bool) {
			reached := h.Plugins.Store()
			return reached.Backend, reached.Exclusive
		},
	})
	h.Keyspace = storecopy.Keyspace{Store: h.Bound, Prefix: keys.Prefix}
	h.Sealer.Keys = h.Keyspace
}

func (h *host) vetPlace(described supervisor.Store) error {
	return storecheck.Described(h.dir.Path(), described.Backend, described.Exclusive)
}

// vetStore lets a restart follow a restore. In a reload two processes serve at once, so both need one copy.
func (h *host) vetStore(ctx context.Context, candidate supervisor.Candidate) error {
	return h.Bound.Vet(ctx, candidate.Client, candidate.Backend, candidate.Reload)
}

// beforeWork holds the allocator's repair back from a store that is refused. The allocator has its own
// way to storage, and would fill an empty store with bitmaps, in the way of a restore.
func (h *host) beforeWork(ctx context.Context, plugin string) error {
	if plugin != roles.Allocator.Key {
		return nil
	}
	return h.Bound.Confirm(ctx)
}

// boundAllocator does the same for the calls that write.
type boundAllocator struct {
	allocator.Allocator
	store *storecheck.Bound
}

func (a boundAllocator) Allocate(ctx context.Context, request allocator.Request) (allocator.Grant, error) {
	if err := a.store.Confirm(ctx); err != nil {
		return allocator.Grant{}, err
	}
	return a.Allocator.Allocate(ctx, request)
}

func (a boundAllocator) Release(ctx context.Context, epoch int64, values []allocator.Value) error {
	if err := a.store.Confirm(ctx); err != nil {
		return err
	}
	return a.Allocator.Release(ctx, epoch, values)
}
