package watch

import (
	"context"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// Waking a watcher and flushing its connection cost far more than one more event does. So a cursor
// that shares its events with a crowd pauses after each step, and takes what came meanwhile in one.
// An event that follows a quiet moment waits for nothing.
const (
	smallestCrowd = 20
	// pausePerWatcher is a few times the cost of a flush, so that a crowd leaves time for the writers.
	pausePerWatcher = 200 * time.Microsecond
	longestPause    = 100 * time.Millisecond
)

// planPause looks at the queue that is about to be taken. A long one is a batch already, and after a
// pause the next might overflow.
func (c *Cursor) planPause() {
	if len(c.queue) == 0 || c.queueSize > c.feed.queueBytes/8 {
		return
	}
	if audience := c.queue[len(c.queue)-1].event.audience; audience >= smallestCrowd {
		c.pausedUntil = time.Now().Add(min(time.Duration(audience)*pausePerWatcher, longestPause))
	}
}

func (c *Cursor) pause(ctx context.Context) {
	if !c.pausedUntil.IsZero() {
		retry.Sleep(ctx, time.Until(c.pausedUntil))
		c.pausedUntil = time.Time{}
	}
}
