package watch

import (
	"context"
	"time"
)

// Waking a watcher and flushing its connection cost far more than one more event does. So a cursor
// that shares its events with a crowd rests after each step, and takes what came meanwhile in one.
// An event that follows a quiet moment waits for nothing.
const (
	smallestCrowd = 20
	// restPerWatcher is a few times the cost of a flush, so that a crowd leaves time for the writers.
	restPerWatcher = 200 * time.Microsecond
	longestRest    = 100 * time.Millisecond
)

// planRest looks at the queue that is about to be taken. A long one is a batch already, and after a
// rest the next might overflow.
func (c *Cursor) planRest() {
	if len(c.queue) == 0 || c.queueSize > c.feed.queueBytes/8 {
		return
	}
	if audience := c.queue[len(c.queue)-1].event.audience; audience >= smallestCrowd {
		c.restsUntil = time.Now().Add(min(time.Duration(audience)*restPerWatcher, longestRest))
	}
}

func (c *Cursor) rest(ctx context.Context) {
	if c.restsUntil.IsZero() {
		return
	}
	select {
	case <-time.After(time.Until(c.restsUntil)):
	case <-ctx.Done():
	}
	c.restsUntil = time.Time{}
}
