package store

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// etcd drops a progress request while the watch is catching up or starts in the future, and may
// answer with less than is wanted. So requests are repeated, ever more slowly.
var progressPauses = retry.Backoff{First: time.Millisecond, Max: 100 * time.Millisecond}

// Watch implements storage.Store.
func (s *Store) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	// etcd would start a watch at the compacted revision itself, though it has lost the previous
	// values, and reports anything older only on its next catch-up round.
	_, err := s.read(ctx, &pb.RangeRequest{Key: []byte(CompactionKey), CountOnly: true, Revision: request.After})
	if err != nil && !errors.Is(err, storage.ErrFutureRevision) {
		return nil, err
	}
	span, empty := keysOf(request.Span)
	ctx, cancel := context.WithCancel(ctx)
	stream, err := s.etcd.Watch(ctx, span, min(request.After, math.MaxInt64-1)+1)
	if err != nil {
		defer cancel()
		return nil, translate(ctx, err)
	}
	w := &watcher{
		ctx: ctx, cancel: cancel, stream: stream, empty: empty, position: request.After, wake: make(chan struct{}, 1),
	}
	w.repeat = time.AfterFunc(time.Hour, w.rouse)
	w.repeat.Stop()
	return w, nil
}

type watcher struct {
	ctx    context.Context
	cancel context.CancelFunc
	stream Stream
	empty  bool // the span holds no key
	wake   chan struct{}
	repeat *time.Timer

	// These belong to the goroutine that calls Next.
	position int64 // every event up to here has been returned
	err      error

	mu       sync.Mutex
	returned int64   // the last batch's revision
	wanted   []int64 // sorted, and all above returned
	pauses   retry.Backoff
}

func (w *watcher) Next() (storage.Batch, error) {
	for w.err == nil {
		if w.err = w.ctx.Err(); w.err != nil {
			break
		}
		if w.owesMark() {
			return w.batch(nil), nil
		}
		update, err := w.stream.Wait(w.wake)
		// A member that was behind the watch's start, and catches up by a snapshot, can send older events.
		update.Events = slices.DeleteFunc(update.Events, func(event storage.Event) bool {
			return event.Revision <= w.position
		})
		switch {
		case err != nil:
			w.err = translate(w.ctx, err)
		case len(update.Events) > 0:
			// The revision in etcd's header can be ahead of the events that it has sent.
			w.position = update.Events[len(update.Events)-1].Revision
			if !w.empty {
				return w.batch(update.Events), nil
			}
		case update.Progress > 0:
			w.position = max(w.position, update.Progress)
		default:
			w.askForProgress()
		}
	}
	w.cancel()
	return storage.Batch{}, w.err
}

func (w *watcher) owesMark() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.wanted) > 0 && w.wanted[0] <= w.position
}

func (w *watcher) batch(events []storage.Event) storage.Batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.returned = w.position
	w.wanted = slices.DeleteFunc(w.wanted, func(wanted int64) bool { return wanted <= w.position })
	return storage.Batch{Events: events, Revision: w.position}
}

func (w *watcher) askForProgress() {
	w.mu.Lock()
	waiting := len(w.wanted) > 0 && w.wanted[len(w.wanted)-1] > w.position
	if waiting {
		w.repeat.Reset(w.pauses.Next())
	}
	w.mu.Unlock()
	if waiting {
		w.stream.RequestProgress()
	}
}

func (w *watcher) RequestProgress(revision int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i, known := slices.BinarySearch(w.wanted, revision); !known && revision > w.returned {
		w.wanted = slices.Insert(w.wanted, i, revision)
		w.pauses = progressPauses
		w.rouse()
	}
}

func (w *watcher) rouse() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *watcher) Close() { w.cancel() }
