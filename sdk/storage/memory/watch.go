package memory

import (
	"context"
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// watcher is only a position in the store's log, so one that is not read holds nothing.
type watcher struct {
	store *Store
	span  storage.Span
	ctx   context.Context
	stop  context.CancelFunc
	asked chan struct{}

	// The store's lock guards these. The log has been read up to examined, and the caller knows of
	// reported. wanted holds the later revisions that it asked to hear of.
	examined, reported int64
	wanted             []int64
}

// Watch implements storage.Store.
func (s *Store) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	if request.After < 1 {
		return nil, fmt.Errorf("%w: a watch starts after revision 1 or later", storage.ErrInvalid)
	}
	ctx, stop := context.WithCancel(ctx)
	return &watcher{
		store: s, span: request.Span, ctx: ctx, stop: stop, asked: make(chan struct{}, 1), examined: request.After,
	}, nil
}

func (w *watcher) Next() (storage.Batch, error) {
	for w.ctx.Err() == nil {
		batch, changed, err := w.read()
		if changed == nil {
			return batch, err
		}
		select {
		case <-changed:
		case <-w.asked:
		case <-w.ctx.Done():
		}
	}
	return storage.Batch{}, w.ctx.Err()
}

// read returns a batch or, if there is none yet, a channel to wait on.
func (w *watcher) read() (storage.Batch, <-chan struct{}, error) {
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.examined < s.compacted {
		return storage.Batch{}, nil, storage.ErrCompacted
	}
	batch := storage.Batch{Revision: max(s.revision, w.examined)}
	size := 0
	for _, event := range s.log[upTo(s.log, w.examined):] {
		if size >= pageBytes && event.Revision != batch.Events[len(batch.Events)-1].Revision {
			batch.Revision = event.Revision - 1
			break
		}
		if w.span.Contains(event.Key) {
			batch.Events, size = append(batch.Events, *event), size+itemOverhead+len(event.Value)+len(event.Previous)
		}
	}
	w.examined = batch.Revision
	if len(batch.Events) == 0 && (len(w.wanted) == 0 || slices.Min(w.wanted) > s.revision) {
		return storage.Batch{}, s.changed, nil
	}
	w.reported = batch.Revision
	w.wanted = slices.DeleteFunc(w.wanted, func(revision int64) bool { return revision <= w.reported })
	return batch, nil, nil
}

func (w *watcher) RequestProgress(revision int64) {
	w.store.mu.Lock()
	if revision > w.reported && !slices.Contains(w.wanted, revision) {
		w.wanted = append(w.wanted, revision)
	}
	w.store.mu.Unlock()
	select {
	case w.asked <- struct{}{}:
	default:
	}
}

func (w *watcher) Close() { w.stop() }
