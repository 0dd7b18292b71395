package main

import (
	"context"
	"slices"
	"sync"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// watcher is only a position in a window, so one that is not read holds nothing.
type watcher struct {
	cacher *cacher
	state  *state
	held   *held
	span   storage.Span
	ctx    context.Context
	close  func()
	asked  chan struct{}

	// The cacher's lock guards these. The window has been read up to examined, and the caller
	// knows of reported. wanted holds the later revisions that it asked to hear of.
	examined, reported int64
	wanted             []int64
	// refilled is what the watcher waits for before its first read, if anything.
	refilled <-chan struct{}
}

// Watch implements cache.Cache.
func (c *cacher) Watch(ctx context.Context, resource string, request storage.WatchRequest) (storage.Watcher, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, err := c.find(resource)
	if err != nil {
		return nil, err
	}
	w := &watcher{
		cacher: c, state: c.state, held: held, span: request.Span, asked: make(chan struct{}, 1),
		examined: request.After,
	}
	if request.After < held.Floor() {
		w.refilled = c.refill(held, resource, request.After)
		if w.refilled == nil {
			return nil, held.tooOld(request.After)
		}
	}
	held.watchers++
	var cancel context.CancelFunc
	w.ctx, cancel = context.WithCancel(ctx)
	w.close = sync.OnceFunc(func() {
		cancel()
		c.mu.Lock()
		defer c.mu.Unlock()
		held.watchers--
	})
	return w, nil
}

func (w *watcher) Next() (storage.Batch, error) {
	if w.refilled != nil {
		select {
		case <-w.refilled:
			w.refilled = nil
		case <-w.ctx.Done():
		}
	}
	for w.ctx.Err() == nil {
		batch, wake, err := w.read()
		if wake == nil {
			return batch, err
		}
		select {
		case <-wake:
		case <-w.asked:
		case <-w.state.dropped:
		case <-w.ctx.Done():
		}
	}
	return storage.Batch{}, w.ctx.Err()
}

// read returns a batch or, if there is none yet, a channel to wait on.
func (w *watcher) read() (storage.Batch, <-chan struct{}, error) {
	c := w.cacher
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != w.state {
		return storage.Batch{}, nil, errWarming
	}
	if w.examined < w.held.Floor() {
		return storage.Batch{}, nil, w.held.tooOld(w.examined)
	}
	batch := w.held.Read(w.span, w.examined, w.state.revision)
	w.examined = batch.Revision
	if len(batch.Events) == 0 {
		if len(w.wanted) == 0 {
			return storage.Batch{}, w.held.changed.wait(), nil
		}
		if soonest := slices.Min(w.wanted); soonest > w.state.revision {
			return storage.Batch{}, c.hurry(soonest), nil
		}
	}
	w.reported = batch.Revision
	w.wanted = slices.DeleteFunc(w.wanted, func(revision int64) bool { return revision <= w.reported })
	return batch, nil, nil
}

func (w *watcher) RequestProgress(revision int64) {
	w.cacher.mu.Lock()
	defer w.cacher.mu.Unlock()
	if revision <= w.reported || slices.Contains(w.wanted, revision) {
		return
	}
	w.wanted = append(w.wanted, revision)
	select {
	case w.asked <- struct{}{}:
	default:
	}
}

func (w *watcher) Close() { w.close() }
