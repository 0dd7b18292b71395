package space

import (
	"context"
	"errors"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// garbage is the values that the history after floor has replaced. No store tells that, so it is
// counted from the events, each of them once.
type garbage struct {
	// floor is the oldest revision that the store has, and counted the newest that was looked at.
	floor, counted int64
	// last is the revision that a compaction must reach to free it all.
	last  int64
	bytes int64
	// deleted is the part that no new value took the place of.
	deleted int64
}

// count goes on to revision limit, or until it has found enough.
func (g *garbage) count(ctx context.Context, store storage.Store, span storage.Span, limit, enough int64) error {
	floor, err := oldestRevision(ctx, store, span.Start, g.floor)
	if err != nil {
		return err
	}
	if floor != g.floor {
		*g = garbage{floor: floor, counted: floor}
	}
	if g.bytes >= enough {
		return nil
	}
	err = replay(ctx, store, span, g.counted, limit, func(batch storage.Batch) bool {
		for _, event := range batch.Events {
			if event.PreviousRevision == 0 {
				continue
			}
			if g.bytes >= enough && event.Revision > g.last {
				g.counted = g.last
				return false
			}
			g.last = event.Revision
			g.bytes += int64(len(event.Key) + len(event.Previous))
			g.deleted += int64(max(len(event.Previous)-len(event.Value), 0))
		}
		g.counted = batch.Revision
		return g.bytes < enough
	})
	if errors.Is(err, storage.ErrCompacted) {
		*g = garbage{floor: floor, counted: floor} // Someone else has freed it.
		return nil
	}
	return err
}

// oldestRevision searches for the first revision that can be read. That is most often still known.
func oldestRevision(ctx context.Context, store storage.Store, key string, known int64) (int64, error) {
	high, err := store.Revision(ctx)
	low := max(min(known, high), 1)
	for probe := low; err == nil && low < high; probe = low + (high-low)/2 {
		request := storage.RangeRequest{Span: storage.Single(key), Revision: probe}
		if err = store.Range(ctx, request, func(storage.Page) error { return nil }); err == nil {
			high = probe
		} else if errors.Is(err, storage.ErrCompacted) {
			low, err = probe+1, nil
		}
	}
	return low, err
}

// replay visits the events after one revision and up to another, for as long as visit asks for more.
func replay(
	ctx context.Context, store storage.Store, span storage.Span, after, last int64, visit func(storage.Batch) bool,
) error {
	if after >= last {
		return nil
	}
	watcher, err := store.Watch(ctx, storage.WatchRequest{Span: span, After: after})
	if err != nil {
		return err
	}
	defer watcher.Close()
	watcher.RequestProgress(last)
	for {
		batch, err := watcher.Next()
		if err != nil {
			return err
		}
		for len(batch.Events) > 0 && batch.Events[len(batch.Events)-1].Revision > last {
			batch.Events = batch.Events[:len(batch.Events)-1]
		}
		batch.Revision = min(batch.Revision, last)
		if !visit(batch) || batch.Revision == last {
			return nil
		}
	}
}
