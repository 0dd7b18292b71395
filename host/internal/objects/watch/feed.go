// Package watch turns one stream of a resource's events into any number of client watches.
//
// A watch is a cursor: a filter and the last revision examined. While a cursor keeps up it is
// attached to its resource's feed, which reads each event once and queues it for the cursors that
// it concerns. A cursor that falls behind is detached and its queue dropped; when its client reads
// again, it replays history through a stream of its own until it meets the feed. A new cursor that
// starts in the past does the same, and so does the feed when its source dies.
//
// The simpler ways fail: blocking on a slow watcher delays all others, an unbounded queue spends
// the server's memory, and closing the watch sends its client into a relist.
package watch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// defaultQueueBytes bounds what one attached cursor may have waiting.
	defaultQueueBytes = 4 << 20
	// defaultRecentBytes of events are kept, so that a cursor a moment behind the feed can attach.
	defaultRecentBytes = 256 << 10
	// progressInterval keeps a quiet feed's revision ahead of compaction, and its bookmarks fresh.
	progressInterval = 5 * time.Second
	// reopenDelay keeps a source that fails at once from being asked in a tight loop.
	reopenDelay = 20 * time.Millisecond
)

// Source is where events come from.
type Source interface {
	Revision(ctx context.Context) (int64, error)
	Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error)
}

// Options configures a Feed.
type Options struct {
	Source Source
	// History, if set, takes the place of Source for cursors that are catching up.
	History Source
	// Span is all the keys of the resource; it must be a prefix's.
	Span     storage.Span
	Describe Describe
	Logger   hclog.Logger
}

// Feed serves the watches of one resource. It costs nothing while there are none.
type Feed struct {
	Options
	queueBytes, recentBytes int

	mu sync.Mutex
	// run is nil while no cursor is open.
	run *run
}

// run is what a feed holds from its first cursor until its last closes. Feed.mu guards it.
type run struct {
	stop     context.CancelFunc
	open     int
	attached *index
	// revision is how far events have been queued, and recent holds all those after floor.
	revision, floor int64
	recent          []*event
	recentSize      int
	// lost is set for good once the source has gone back in time: all that the run knew is void.
	lost bool
}

// NewFeed returns an idle feed.
func NewFeed(options Options) *Feed {
	if options.History == nil {
		options.History = options.Source
	}
	return &Feed{Options: options, queueBytes: defaultQueueBytes, recentBytes: defaultRecentBytes}
}

// Open returns a cursor, which must be given a place with PlaceAfter, and closed.
func (f *Feed) Open(ctx context.Context, filter Filter) (*Cursor, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.run == nil {
		f.mu.Unlock()
		revision, err := f.Source.Revision(ctx)
		f.mu.Lock()
		if err != nil {
			return nil, err
		}
		if f.run == nil {
			runCtx, stop := context.WithCancel(context.Background())
			f.run = &run{stop: stop, attached: newIndex(), revision: revision, floor: revision}
			go f.follow(runCtx, f.run, revision)
		}
	}
	f.run.open++
	return &Cursor{feed: f, run: f.run, filter: filter, ready: make(chan struct{}, 1)}, nil
}

// follow reads the source, opening it again after each failure, until the last cursor closes.
func (f *Feed) follow(ctx context.Context, r *run, after int64) {
	for {
		err := f.read(ctx, r, &after)
		if current, failed := f.current(ctx, r); failed == nil && errors.Is(err, storage.ErrCompacted) {
			after = current
			f.skipTo(r, current)
		}
		if !retry.Sleep(ctx, reopenDelay) {
			return
		}
		f.Logger.Debug("resuming a watch feed", "after", after, "cause", err)
	}
}

func (f *Feed) read(ctx context.Context, r *run, after *int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher, err := f.Source.Watch(ctx, storage.WatchRequest{Span: f.Span, After: *after})
	if err != nil {
		return err
	}
	defer watcher.Close()
	go f.keepFresh(ctx, r, watcher)
	for {
		batch, err := watcher.Next()
		if err != nil {
			return err
		}
		f.dispatch(r, batch)
		*after = batch.Revision
	}
}

func (f *Feed) keepFresh(ctx context.Context, r *run, watcher storage.Watcher) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if revision, err := f.current(ctx, r); err == nil {
				watcher.RequestProgress(revision)
			}
		case <-ctx.Done():
			return
		}
	}
}

// current returns the source's revision. One below what the feed had seen before it asked means that
// storage was emptied or restored, and then the run is given up, so that its clients list again.
func (f *Feed) current(ctx context.Context, r *run) (int64, error) {
	f.mu.Lock()
	seen := r.revision
	f.mu.Unlock()
	revision, err := f.Source.Revision(ctx)
	if err != nil || revision >= seen {
		return revision, err
	}
	f.Logger.Warn("storage has gone back in time; ending its watches", "from", seen, "to", revision)
	f.mu.Lock()
	defer f.mu.Unlock()
	r.lost = true
	f.retire(r)
	for cursor := range r.attached.all() {
		cursor.detach(r.revision)
	}
	return 0, storage.ErrCompacted
}

// retire stops a run. Cursors opened from now on get a new one.
func (f *Feed) retire(r *run) {
	r.stop()
	if f.run == r {
		f.run = nil
	}
}

func (f *Feed) dispatch(r *run, batch storage.Batch) {
	f.mu.Lock()
	selective := r.attached.selective > 0
	f.mu.Unlock()
	events := make([]*event, len(batch.Events))
	for i, source := range batch.Events {
		events[i] = newEvent(source)
		for _, version := range events[i].versions() {
			if selective && version != nil {
				version.describe(f.Describe) // Ahead of need, to keep decoding outside the lock.
			}
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range events {
		for cursor := range r.attached.concerned(e, f.Span.Start, f.Describe) {
			cursor.offer(e)
		}
		r.recent, r.recentSize = append(r.recent, e), r.recentSize+e.size()
	}
	r.revision = batch.Revision
	for r.recentSize > f.recentBytes {
		oldest := r.recent[0]
		r.recent[0] = nil
		r.recent, r.recentSize, r.floor = r.recent[1:], r.recentSize-oldest.size(), oldest.revision
	}
}

// skipTo moves a feed whose history is gone to the present. Each cursor then finds out for itself
// whether it needed what was skipped.
func (f *Feed) skipTo(r *run, revision int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for cursor := range r.attached.all() {
		cursor.detach(r.revision)
	}
	r.revision, r.floor, r.recent, r.recentSize = revision, revision, nil, 0
}
