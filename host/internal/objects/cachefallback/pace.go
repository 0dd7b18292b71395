package cachefallback

import (
	"context"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// stalledPings is how many pings in a row may find the cache behind storage and no further on.
const stalledPings = 3

// pace tells a cache that has stopped following storage from one with nothing to follow. To a
// watch the two look alike.
type pace struct {
	storage storage.Store
	// last is the cache's revision at the ping before, and target one that storage had reached by then.
	last, target int64
	behind       int
}

// observe takes the answer to a ping, and reports whether the cache is stalled. One that is stays
// so until it has reached the target.
func (p *pace) observe(ctx context.Context, revision int64) bool {
	advanced, wasStalled := revision > p.last, p.stalled()
	p.last = revision
	if advanced && !wasStalled {
		p.behind = 0
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stored, err := p.storage.Revision(ctx)
	if err == nil {
		p.target = min(p.target, stored) // Storage may have lost its data.
	}
	switch {
	case revision >= p.target:
		p.behind, p.target = 0, stored
	case wasStalled:
	case err != nil:
		p.behind = 0 // Nobody can follow a store that is down.
	default:
		p.behind, p.target = p.behind+1, stored
	}
	return p.stalled()
}

func (p *pace) stalled() bool { return p.behind == stalledPings }
