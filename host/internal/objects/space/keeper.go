// Package space looks after the room in a store. It tells how full the store is and what fills it, and
// compacts a full store's history early, so that what has been deleted makes room at once.
package space

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

const (
	calmInterval, busyInterval = 5 * time.Second, time.Second
	// passTimeout ends a pass that storage has left hanging. The next goes on from where it got to.
	passTimeout = 2 * time.Minute

	// reserveWait is about how long it takes for a spent reserve to be compacted.
	reserveWait, reservePause = 5 * time.Second, 250 * time.Millisecond
)

// Keeper looks after one store.
type Keeper struct {
	store  storage.Store
	span   storage.Span
	logger hclog.Logger

	gauge  gauge
	census census
	holds  holds
	// warned and recounted belong to Run.
	warned    bool
	recounted time.Time
	// turn is held by whoever compacts, and guards reclaimer.
	turn      chan struct{}
	reclaimer reclaimer

	// refused and starved say that a put, and one from the reserve, has been refused since the last pass.
	refused, starved atomic.Bool
	// owed is the size of the last put that was refused, less that of the ordinary ones taken since.
	owed atomic.Int64
	// drawn is when the reserve was last asked with success.
	drawn atomic.Pointer[time.Time]
	wake  chan struct{}
}

// New returns a keeper of the keys in layout. It does no I/O.
func New(store storage.Store, layout *stored.Layout, logger hclog.Logger) *Keeper {
	k := &Keeper{
		store: store, span: storage.Prefix(layout.Root()), logger: logger,
		turn: make(chan struct{}, 1), wake: make(chan struct{}, 1),
	}
	k.gauge.store = store
	k.census.store, k.census.layout = store, layout
	k.drawn.Store(&time.Time{})
	return k
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	for failing := false; ; {
		busy, err := k.pass(ctx)
		if err != nil && busy && !failing && ctx.Err() == nil {
			k.logger.Warn("could not make room in the store by compacting its history", "error", err)
		}
		failing = err != nil
		if !retry.Sleep(ctx, busyInterval) {
			return ctx.Err()
		}
		if !busy {
			select {
			case <-ctx.Done():
			case <-k.wake:
			case <-time.After(calmInterval - busyInterval):
			}
		}
	}
}

// pass reports whether the store is short of room.
func (k *Keeper) pass(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	usage := k.gauge.read(ctx)
	k.warn(ctx, usage)
	return k.reclaim(ctx, k.needOf(usage), usage)
}

// Observe returns a store whose refusals the keeper learns of.
func (k *Keeper) Observe(store storage.Store) storage.Store { return observed{store, k} }

type observed struct {
	storage.Store
	keeper *Keeper
}

// Commit waits for a reserve that has just run out. Marking many objects for deletion spends it on
// their old versions, which compaction gives back.
func (o observed) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	k := o.keeper
	for waited := time.Duration(0); ; waited += reservePause {
		outcome, err := o.Store.Commit(ctx, write)
		if !errors.Is(err, storage.ErrFull) {
			if outcome.Committed {
				k.noteTaken(write)
			}
			return outcome, err
		}
		k.noteRefused(write)
		hopeful := write.UseReserve && waited < reserveWait && time.Since(*k.drawn.Load()) < reserveWait
		if !hopeful || !retry.Sleep(ctx, reservePause) {
			return outcome, err
		}
	}
}

func (k *Keeper) noteTaken(write storage.Write) {
	if write.UseReserve {
		k.drawn.Store(new(time.Now()))
	} else if k.owed.Load() > 0 {
		k.owed.Add(-int64(len(write.Value)))
	}
}

func (k *Keeper) noteRefused(write storage.Write) {
	k.owed.Store(int64(max(len(write.Value), 1)))
	k.refused.Store(true)
	if write.UseReserve {
		k.starved.Store(true)
	}
	select {
	case k.wake <- struct{}{}:
	default:
	}
}
