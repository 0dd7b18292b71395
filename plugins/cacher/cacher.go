package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// catchUpWait is how long a read waits for a revision. Storage has it, and can answer at once.
const catchUpWait = 300 * time.Millisecond

var errWarming = fmt.Errorf("%w: it is warming", cache.ErrNotHeld)

// cacher implements cache.Cache for as long as run runs. It follows storage with one list and one
// watch, and answers from what it has seen.
type cacher struct {
	store  storage.Store
	layout *stored.Layout
	config config.Config
	logger hclog.Logger
	// asked has upkeep run ahead of its time.
	asked chan struct{}

	mu sync.Mutex
	// state is nil while storage is being listed, and source while it is not being watched.
	state  *state
	source storage.Watcher
	// advanced fires when any of those two, or the state's revision, changes.
	advanced signal
	lists    int
}

// newCacher returns a cacher that is cold.
func newCacher(store storage.Store, layout *stored.Layout, settings config.Config, logger hclog.Logger) *cacher {
	return &cacher{store: store, layout: layout, config: settings, logger: logger, asked: make(chan struct{}, 1)}
}

// Revision implements cache.Cache.
func (c *cacher) Revision(context.Context) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == nil {
		return 0, errWarming
	}
	// Revisions that changed no key below the prefix must not look like a stall to whoever asks again.
	select {
	case c.asked <- struct{}{}:
	default:
	}
	return c.state.revision, nil
}

// Get implements cache.Cache.
func (c *cacher) Get(ctx context.Context, resource, key string, atLeast int64) (storage.Item, int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, err := c.reach(ctx, resource, atLeast)
	if err != nil {
		return storage.Item{}, 0, err
	}
	return held.Get(key), c.state.revision, nil
}

// Range implements cache.Cache.
func (c *cacher) Range(ctx context.Context, request cache.RangeRequest, yield func(cache.Page) error) error {
	c.mu.Lock()
	held, err := c.reach(ctx, request.Resource, request.Revision)
	if err == nil && request.Exact && request.Revision < held.Floor() {
		err = held.tooOld(request.Revision)
	}
	if err != nil {
		c.mu.Unlock()
		return err
	}
	if !request.Exact {
		request.Revision = c.state.revision
	}
	snapshot := held.Snapshot(request, request.Revision)
	c.mu.Unlock()
	return snapshot.Read(yield)
}

// find needs the lock.
func (c *cacher) find(resource string) (*held, error) {
	if c.state == nil {
		return nil, errWarming
	}
	if c.layout.PrefixOf(resource) == resource {
		if held := c.state.at(resource); held != nil {
			return held, nil
		}
	}
	return nil, fmt.Errorf("%w: %q is uncached", cache.ErrNotHeld, resource)
}

// reach finds a resource once the cache is at revision. It needs the lock, and releases it to wait.
func (c *cacher) reach(ctx context.Context, resource string, revision int64) (*held, error) {
	held, err := c.find(resource)
	if err != nil || c.state.revision >= revision {
		return held, err
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	for err == nil && c.state.revision < revision {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%w: it is at revision %d, short of %d",
				cache.ErrNotHeld, c.state.revision, revision)
		}
		advanced := c.hurry(revision)
		c.mu.Unlock()
		select {
		case <-advanced:
		case <-ctx.Done():
		}
		c.mu.Lock()
		held, err = c.find(resource)
	}
	return held, err
}

// hurry asks for word of a revision, which may have changed no key below the prefix. It needs the lock.
func (c *cacher) hurry(revision int64) <-chan struct{} {
	if c.source != nil {
		c.source.RequestProgress(revision)
	}
	return c.advanced.wait()
}

// signal wakes all who wait, and costs nothing while none does. The cacher's lock guards it.
type signal struct{ fired chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

func (s *signal) fire() {
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}
