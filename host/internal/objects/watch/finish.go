package watch

import (
	"context"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Finish takes the place of Next for a watch that ends with revision last. It reads history, since
// a quiet feed would not say when it has come that far. The step that reaches last is the final one.
func (c *Cursor) Finish(ctx context.Context, last int64) (Step, error) {
	c.feed.mu.Lock()
	if c.attached {
		c.detach(c.run.revision)
	}
	c.feed.mu.Unlock()
	for len(c.queue) == 0 && c.revision < last {
		if c.history == nil {
			c.history = startReplay(c.feed.History, storage.WatchRequest{Span: c.filter.Span(), After: c.revision})
		}
		select {
		case result := <-c.history.next(last):
			c.history.asked = false
			if err := c.absorb(ctx, result); err != nil {
				return Step{}, err
			}
		case <-ctx.Done():
			return Step{}, ctx.Err()
		}
	}
	changes := slices.DeleteFunc(c.queue, func(change Change) bool { return change.Object.Revision > last })
	c.queue, c.queueSize = nil, 0
	return Step{Changes: changes, Revision: min(c.revision, last)}, nil
}
