package space

import (
	"context"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// ErrHeld is the reason that a compaction is refused during a backup.
var ErrHeld = errors.New("a backup is being taken, and needs the history; compact when it has ended")

// Compacted is what an operator's compaction did.
type Compacted struct {
	Revision int64 `json:"revision"`
	// Shrunk is false if the storage plugin can't give space back.
	Shrunk bool `json:"shrunk"`
	// The sizes of the store's files are 0 if it does not tell them.
	SizeBefore int64 `json:"sizeBytesBefore"`
	SizeAfter  int64 `json:"sizeBytesAfter"`
}

// Compact forgets all the history of a store that nobody watches, and shrinks it.
func Compact(ctx context.Context, store storage.Store) (Compacted, error) {
	revision, err := store.Revision(ctx)
	if err != nil {
		return Compacted{}, fmt.Errorf("reading the store: %w", err)
	}
	return compactTo(ctx, store, revision)
}

// Compact forgets the history up to now, once watchers have had the time to pass it, and shrinks the store.
func (k *Keeper) Compact(ctx context.Context) (Compacted, error) {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return Compacted{}, ctx.Err()
	}
	revision, err := k.store.Revision(ctx)
	if err != nil {
		return Compacted{}, fmt.Errorf("reading the store: %w", err)
	}
	if !retry.Sleep(ctx, settleTime) {
		return Compacted{}, ctx.Err()
	}
	if k.holds.limit(revision) < revision {
		return Compacted{}, ErrHeld
	}
	k.census.keepUp(ctx)
	return compactTo(ctx, k.store, revision)
}

func compactTo(ctx context.Context, store storage.Store, revision int64) (Compacted, error) {
	before, _ := storage.UsageOf(ctx, store) // The sizes are only for show.
	if err := store.Compact(ctx, revision); err != nil {
		return Compacted{}, fmt.Errorf("compacting to revision %d: %w", revision, err)
	}
	err := storage.Shrink(ctx, store)
	if err != nil && !errors.Is(err, storage.ErrUnsupported) {
		return Compacted{}, fmt.Errorf("the history was compacted, but the store did not shrink: %w", err)
	}
	after, _ := storage.UsageOf(ctx, store)
	return Compacted{Revision: revision, Shrunk: err == nil, SizeBefore: before.Size, SizeAfter: after.Size}, nil
}
