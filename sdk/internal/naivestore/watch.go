package naivestore

import (
	"context"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Watch implements storage.Store.
func (s *Store) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	ctx, cancel := context.WithCancel(ctx)
	return &watcher{store: s, ctx: ctx, cancel: cancel, span: request.Span, after: request.After}, nil
}

type watcher struct {
	store  *Store
	ctx    context.Context
	cancel context.CancelFunc
	span   storage.Span

	// Guarded by store.mu.
	after, returned int64
	wanted          []int64
}

func (w *watcher) Next() (storage.Batch, error) {
	for w.ctx.Err() == nil {
		w.store.mu.Lock()
		batch, due, err := w.look()
		changed := w.store.changed
		w.store.mu.Unlock()
		if due || err != nil {
			return batch, err
		}
		select {
		case <-changed:
		case <-w.ctx.Done():
		}
	}
	return storage.Batch{}, w.ctx.Err()
}

func (w *watcher) look() (batch storage.Batch, due bool, err error) {
	if w.after < w.store.compacted {
		return batch, false, storage.ErrCompacted
	}
	for _, event := range w.store.log {
		if event.Revision > w.after && w.span.Contains(event.Key) {
			batch.Events = append(batch.Events, event)
		}
	}
	w.after = max(w.after, w.store.revision)
	batch.Revision = w.after
	reached := func(wanted int64) bool { return w.returned < wanted && wanted <= w.after }
	due = len(batch.Events) > 0 || slices.ContainsFunc(w.wanted, reached)
	if due {
		w.returned = w.after
	}
	return batch, due, nil
}

func (w *watcher) RequestProgress(revision int64) {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	w.wanted = append(w.wanted, revision)
	w.store.notify()
}

func (w *watcher) Close() { w.cancel() }
