package sqlstore

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// watcher is only a position in the log, so one that is not read holds nothing.
type watcher struct {
	store *Store
	span  storage.Span
	ctx   context.Context
	stop  context.CancelCauseFunc
	asked signal
	// examined is how far Next has read, and rows how many it will next ask the database for.
	examined, rows int64

	mu sync.Mutex
	// The caller knows of reported. wanted holds the later revisions that it asked to hear of.
	reported int64
	wanted   []int64
}

// Watch implements storage.Store.
func (s *Store) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	s.accept()
	ctx, stop := context.WithCancelCause(ctx)
	return &watcher{
		store: s, span: request.Span, ctx: ctx, stop: stop, asked: make(signal, 1), examined: request.After,
		rows: firstRows,
	}, nil
}

func (w *watcher) Next() (storage.Batch, error) {
	for w.ctx.Err() == nil {
		batch, head, changed, err := w.read()
		if errors.Is(err, storage.ErrUnavailable) && w.store.running.Err() == nil {
			continue // A watch outlasts the database's absence. The read has waited already.
		}
		if err != nil {
			w.stop(err)
			break
		}
		w.examined = batch.Revision
		if w.worthReporting(batch, head) {
			return batch, nil
		}
		if w.examined < head {
			continue
		}
		select {
		case <-changed:
		case <-w.asked:
		case <-w.ctx.Done():
		case <-w.store.running.Done():
			w.stop(context.Cause(w.store.running))
		}
	}
	return storage.Batch{}, context.Cause(w.ctx)
}

// read returns what follows examined, with the tail's head and a channel that tells when that moves.
func (w *watcher) read() (batch storage.Batch, head int64, changed <-chan struct{}, err error) {
	if w.store.witness.owesRecall() {
		if _, err := w.store.read(w.ctx); err != nil {
			return batch, 0, nil, err
		}
	}
	t := &w.store.tail
	t.mu.Lock()
	head, changed = t.end(), t.changed
	compacted, inTail := w.examined < t.compacted, w.examined >= t.start
	if inTail && !compacted {
		batch = w.pick(t.events[min(w.examined, head)-t.start:])
	}
	t.mu.Unlock()
	switch {
	case compacted:
		err = storage.ErrCompacted
	case !inTail:
		history := eventsBetween(w.span, w.examined, min(w.examined+eventsWindow, head), w.rows)
		err = w.store.readAt(w.ctx, w.examined, history.statement)
		batch = history.batch
		if len(batch.Events) > 0 {
			w.rows = nextRows(len(batch.Events), history.size)
		}
	}
	return batch, head, changed, err
}

func (w *watcher) pick(events []storage.Event) storage.Batch {
	batch := storage.Batch{Revision: w.examined}
	for i, size := 0, 0; i < len(events) && size < pageBytes; i++ {
		batch.Revision = events[i].Revision
		if w.span.Contains(events[i].Key) {
			batch.Events, size = append(batch.Events, events[i]), size+eventSize(events[i])
		}
	}
	return batch
}

// worthReporting holds for a batch with events, and for a progress mark that was asked for.
func (w *watcher) worthReporting(batch storage.Batch, head int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(batch.Events) == 0 && (len(w.wanted) == 0 || slices.Min(w.wanted) > min(batch.Revision, head)) {
		return false
	}
	w.reported = batch.Revision
	w.wanted = slices.DeleteFunc(w.wanted, func(revision int64) bool { return revision <= w.reported })
	return true
}

func (w *watcher) RequestProgress(revision int64) {
	w.mu.Lock()
	if revision > w.reported && !slices.Contains(w.wanted, revision) {
		w.wanted = append(w.wanted, revision)
	}
	w.mu.Unlock()
	w.asked.raise()
	if revision > w.store.tail.head() {
		w.store.Wake() // A read is waiting, and need not wait for a notification too.
	}
}

func (w *watcher) Close() { w.stop(nil) }
