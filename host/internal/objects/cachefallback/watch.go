package cachefallback

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// declinedPause is how long a watch that the cache declined stays with storage before asking again.
const declinedPause = 5 * time.Second

// Source is where one resource's events come from.
type Source struct {
	*Store
	Resource string
	// History is for watches that start in the past. They wait a moment for a cache that is
	// restarting, so that a crowd of them costs storage one read of its history, not one each.
	History bool
}

// Watch follows the cache and storage by turns. Its errors are all storage's.
//
// Each leg begins after the last revision that the one before reported, so no event is lost or repeated.
// Passing the cache's failure on would be simpler, and would send all clients into a relist at once.
func (s Source) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	w := &watcher{source: s, request: request}
	w.ctx, w.cancel = context.WithCancel(ctx)
	if err := w.open(); err != nil {
		w.cancel()
		return nil, err
	}
	return w, nil
}

type watcher struct {
	source Source
	ctx    context.Context
	cancel context.CancelFunc
	// request.After moves on with each batch. It belongs to the goroutine that calls Next.
	request storage.WatchRequest

	// mu guards changes of leg, and wanted: the progress that a new leg must be asked for again.
	mu     sync.Mutex
	leg    *leg
	wanted []int64
}

// leg is the part of a watch that one stream serves.
type leg struct {
	storage.Watcher
	cached bool
	// end is given the leg's error, if any.
	end func(error)
	// handOver, once set, is the revision from which the cache can take over from storage.
	handOver atomic.Int64
	// reached is the revision of the last batch, and recalled marks a leg closed for a hand-over.
	reached  atomic.Int64
	recalled atomic.Bool
}

func (w *watcher) open() error {
	current := w.source.current()
	if current == nil && w.source.History {
		current = w.source.awaitExpected(w.ctx)
	}
	if current == nil {
		return w.openStorage(0)
	}
	if err := w.openCache(current); err != nil {
		return w.fallBack(err)
	}
	return nil
}

// fallBack continues a watch that the cache has failed.
func (w *watcher) fallBack(cause error) error {
	switch {
	case errors.Is(cause, cache.ErrNotHeld):
		return w.openStorage(declinedPause)
	case w.source.History:
		if next := w.source.awaitExpected(w.ctx); next != nil && w.openCache(next) == nil {
			return nil
		}
	}
	return w.openStorage(0)
}

func (w *watcher) openCache(current *uptime) error {
	call := current.call(w.ctx)
	stream, err := call.cache.Watch(call.ctx, w.source.Resource, w.request)
	if err != nil {
		call.finish(err)
		return err
	}
	call.silence.Stop()
	w.switchTo(&leg{Watcher: stream, cached: true, end: call.finish})
	return nil
}

func (w *watcher) openStorage(stay time.Duration) error {
	ctx, cancel := context.WithCancel(w.ctx)
	stream, err := w.source.Store.Watch(ctx, w.request)
	if err != nil {
		cancel()
		return err
	}
	next := &leg{Watcher: stream, end: func(error) { cancel() }}
	w.switchTo(next)
	go w.planHandOver(ctx, next, stay)
	return nil
}

// planHandOver has storage bring the watch up to the cache. Going over any sooner would make a
// new cache read history for a watch that is about to have no need of it.
func (w *watcher) planHandOver(ctx context.Context, from *leg, stay time.Duration) {
	for ; retry.Sleep(ctx, stay); stay = declinedPause {
		if current := w.source.await(ctx); current != nil {
			revision := max(current.revision, w.source.known.Load())
			from.handOver.Store(revision)
			from.RequestProgress(revision)
			if stay == 0 && from.reached.Load() >= revision && from.handOver.CompareAndSwap(revision, 0) {
				// It is there already, so no batch need come that would let Next go over.
				from.recalled.Store(true)
				from.Close()
			}
		}
	}
}

func (w *watcher) switchTo(next *leg) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.leg != nil {
		w.leg.Close()
		w.leg.end(nil)
	}
	w.leg = next
	for _, revision := range w.wanted {
		next.RequestProgress(revision)
	}
}

func (w *watcher) Next() (storage.Batch, error) {
	for {
		batch, err := w.leg.Next()
		if err == nil {
			w.advance(batch.Revision)
			return batch, nil
		}
		w.leg.end(err)
		switch {
		case w.ctx.Err() != nil:
		case w.leg.cached:
			err = w.fallBack(err)
		case w.leg.recalled.Load():
			err = w.open()
		}
		if err != nil {
			return storage.Batch{}, err
		}
	}
}

func (w *watcher) advance(revision int64) {
	w.request.After = revision
	w.mu.Lock()
	w.wanted = slices.DeleteFunc(w.wanted, func(wanted int64) bool { return wanted <= revision })
	w.mu.Unlock()
	w.leg.reached.Store(revision)
	if from := w.leg.handOver.Load(); from != 0 && revision >= from && w.leg.handOver.CompareAndSwap(from, 0) {
		if current := w.source.current(); current != nil {
			_ = w.openCache(current) // If it declines, storage simply goes on.
		}
	}
}

func (w *watcher) RequestProgress(revision int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.wanted, revision) {
		w.wanted = append(w.wanted, revision)
	}
	w.leg.RequestProgress(revision)
}

func (w *watcher) Close() {
	w.cancel()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.leg.Close()
	w.leg.end(nil)
}
