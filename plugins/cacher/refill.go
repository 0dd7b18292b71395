package main

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/resource"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// refillReach is how many revisions a refill goes back even if its first watcher needs fewer:
	// the others of a crowd that reconnects come from further back, and there is no second refill.
	refillReach = 50_000
	// refillTimeout ends a refill that storage does not answer. Its watchers then turn to storage.
	refillTimeout = time.Minute
)

// refill extends a window to before the list, with one read of storage's history for all watchers.
// It returns a channel that closes when that has ended, or nil if there is nothing to hope for:
// it was done already, or the window has since dropped events of its own. It needs the lock.
func (c *cacher) refill(held *held, prefix string, after int64) <-chan struct{} {
	listed := c.state.listed
	if held.refilling != nil || held.refills > 0 || held.Floor() != listed {
		return held.refilling
	}
	done := make(chan struct{})
	held.refilling = done
	go func() {
		defer close(done)
		// No watcher's context: the one that began the refill may leave before the others.
		ctx, cancel := context.WithTimeout(context.Background(), refillTimeout)
		defer cancel()
		older, err := c.readHistory(ctx, held, storage.Prefix(prefix), max(min(after, listed-refillReach), 1), listed)
		c.mu.Lock()
		defer c.mu.Unlock()
		held.refilling = nil
		if err != nil {
			c.logger.Debug("could not refill a window", "resource", held.name, "cause", err)
			return
		}
		held.refills++
		held.Prepend(older, listed, time.Now())
	}()
	return done
}

// readHistory returns as many of the events between two revisions as storage has and the budget allows.
func (c *cacher) readHistory(
	ctx context.Context, held *held, span storage.Span, after, upTo int64,
) (*resource.Window, error) {
	after, err := c.oldestReadable(ctx, after, upTo)
	if err != nil {
		return nil, err
	}
	window := resource.NewWindow(after, held.policy.Duration, held.policy.Bytes)
	if after == upTo {
		return window, nil
	}
	history, err := c.store.Watch(ctx, storage.WatchRequest{Span: span, After: after})
	if err != nil {
		return nil, err
	}
	defer history.Close()
	history.RequestProgress(upTo)
	for after < upTo {
		batch, err := history.Next()
		if err != nil {
			return nil, err
		}
		now := time.Now()
		for _, event := range batch.Events {
			if event.Revision <= upTo {
				window.Append(event, now)
			}
		}
		after = batch.Revision
	}
	return window, nil
}

// oldestReadable searches for where compaction has got to, which storage does not tell.
func (c *cacher) oldestReadable(ctx context.Context, low, high int64) (int64, error) {
	for probe := low; low < high; probe = low + (high-low)/2 {
		request := storage.RangeRequest{Span: storage.Single(c.layout.Root()), Revision: probe}
		err := c.store.Range(ctx, request, func(storage.Page) error { return nil })
		switch {
		case err == nil:
			high = probe
		case errors.Is(err, storage.ErrCompacted):
			low = probe + 1
		default:
			return 0, err
		}
	}
	return high, nil
}
