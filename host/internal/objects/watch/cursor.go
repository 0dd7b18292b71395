package watch

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Cursor is one client's place in a resource's events. One goroutine uses it.
type Cursor struct {
	feed   *Feed
	run    *run
	filter Filter
	// ready has a token when the queue has grown or the cursor was detached.
	ready chan struct{}

	// Feed.mu guards these. All changes up to revision have been returned or are in the queue.
	revision  int64
	attached  bool
	queue     []Change
	queueSize int

	// history is the cursor's own stream while it catches up.
	history *replay
	// pausedUntil is when the next step may be taken.
	pausedUntil time.Time
}

// PlaceAfter says which revision the watch starts after.
func (c *Cursor) PlaceAfter(revision int64) { c.revision = revision }

// Step is what one call of Next found.
type Step struct {
	// Changes holds whole revisions, in order, and nothing up to Revision is left to return.
	Changes  []Change
	Revision int64
	// Woken reports that a token was taken from the wake channel.
	Woken bool
}

// Next blocks until there are changes or wake has a token. It fails only when ctx ends or with
// storage.ErrCompacted.
func (c *Cursor) Next(ctx context.Context, wake <-chan struct{}) (Step, error) {
	c.pause(ctx)
	woken := false
	select {
	case <-wake: // Looked at first, or a busy watch would never see it.
		woken = true
	default:
	}
	for ctx.Err() == nil {
		if c.lost() {
			return Step{}, storage.ErrCompacted
		}
		changes, revision, floor := c.take()
		if floor == 0 {
			c.closeHistory()
		}
		if len(changes) > 0 || woken {
			return Step{Changes: changes, Revision: revision, Woken: woken}, nil
		}
		var replayed <-chan replayed
		if floor != 0 {
			if c.history == nil {
				c.history = startReplay(c.feed.History, storage.WatchRequest{Span: c.filter.Span(), After: revision})
			}
			replayed = c.history.next(floor)
		}
		select {
		case <-c.ready:
		case result := <-replayed:
			c.history.asked = false
			if err := c.absorb(ctx, result); err != nil {
				return Step{}, err
			}
		case <-wake:
			woken = true
		case <-ctx.Done():
		}
	}
	return Step{}, ctx.Err()
}

func (c *Cursor) lost() bool {
	c.feed.mu.Lock()
	defer c.feed.mu.Unlock()
	return c.run.lost
}

// take empties the queue, attaching the cursor first if the feed's recent events reach back to it.
// If they don't, floor is the revision that history must bring it to; otherwise floor is 0.
func (c *Cursor) take() (changes []Change, revision, floor int64) {
	c.feed.mu.Lock()
	defer c.feed.mu.Unlock()
	if !c.attached && !c.run.lost && c.revision >= c.run.floor {
		c.attached = true
		c.run.attached.add(c)
		for _, e := range c.run.recent {
			c.enqueue(e)
		}
	}
	if c.attached {
		c.revision = max(c.revision, c.run.revision)
	} else {
		floor = c.run.floor
	}
	c.planPause()
	changes, c.queue, c.queueSize = c.queue, nil, 0
	return changes, c.revision, floor
}

// absorb queues a batch of history. A failed stream is dropped, to be opened again at the cursor.
func (c *Cursor) absorb(ctx context.Context, result replayed) error {
	if result.err != nil {
		c.closeHistory()
		if errors.Is(result.err, storage.ErrCompacted) {
			return result.err
		}
		retry.Sleep(ctx, reopenDelay)
		return nil
	}
	// The feed does not touch a detached cursor, so this needs no lock.
	for _, source := range result.batch.Events {
		c.enqueue(newEvent(source))
	}
	c.revision = max(c.revision, result.batch.Revision)
	return nil
}

// offer is the feed's way in. A full queue detaches the cursor, but never inside a revision: one
// that is larger than the bound must still get through.
func (c *Cursor) offer(e *event) {
	if c.queueSize > c.feed.queueBytes && c.queue[len(c.queue)-1].Object.Revision != e.revision {
		resume := c.queue[0].Object.Revision - 1
		c.queue, c.queueSize = nil, 0
		c.detach(resume)
		return
	}
	if c.enqueue(e) {
		e.audience++
		c.signal()
	}
}

func (c *Cursor) enqueue(e *event) bool {
	if e.revision <= c.revision {
		return false
	}
	change, ok := e.seenThrough(&c.filter, c.feed.Describe)
	if ok {
		c.queue, c.queueSize = append(c.queue, change), c.queueSize+e.size()
	}
	return ok
}

func (c *Cursor) detach(examined int64) {
	c.run.attached.remove(c)
	c.attached, c.revision = false, max(c.revision, examined)
	c.signal()
}

func (c *Cursor) signal() {
	select {
	case c.ready <- struct{}{}:
	default:
	}
}

func (c *Cursor) closeHistory() {
	if c.history != nil {
		c.history.stop()
		c.history = nil
	}
}

// Close releases the cursor, and the feed's source if it was the last.
func (c *Cursor) Close() {
	c.closeHistory()
	c.feed.mu.Lock()
	defer c.feed.mu.Unlock()
	if c.attached {
		c.detach(c.revision)
	}
	c.run.open--
	if c.run.open == 0 {
		c.feed.retire(c.run)
	}
}
