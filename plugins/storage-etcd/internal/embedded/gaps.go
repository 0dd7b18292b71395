package embedded

import (
	"sync"

	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
)

// gaps are the free pages that the database passed over when it last grew: a large value needs pages in
// one run. Counted as room, they would let the file grow into the disk's reserve, and it would stay there.
type gaps struct {
	mu    sync.Mutex
	last  quota.Usage
	bytes int64
}

// without notes the present usage, and returns it with no gaps among what is reusable.
func (g *gaps) without(now quota.Usage) quota.Usage {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now.Used+now.Reusable > g.last.Used+g.last.Reusable {
		g.bytes = g.last.Reusable // What has been freed since was not there to be passed over.
	}
	g.last, g.bytes = now, min(g.bytes, now.Reusable)
	now.Reusable -= g.bytes
	return now
}
