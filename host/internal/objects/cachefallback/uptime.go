package cachefallback

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	// timeout is how long the cache may be silent before it counts as frozen.
	timeout = 750 * time.Millisecond
	// pingInterval is how often a cache in use is checked: a watch can't tell frozen from quiet.
	pingInterval = time.Second
	// A cache that is away is tried after pauses that double from firstRetry to lastRetry.
	firstRetry, lastRetry = 5 * time.Millisecond, 100 * time.Millisecond
	// returnWait is how long after the cache's loss a watch of history waits for it.
	returnWait = 3 * time.Second
)

// uptime is one unbroken period in which the cache answers. The first call to find it dead or frozen
// ends the uptime, and with that all other calls, so that only one of them waits. With a timeout for
// each call alone, every read would wait for as long as the cache stayed frozen.
type uptime struct {
	cache cache.Cache
	// revision is where the cache was when the uptime began. Its windows reach back that far.
	revision int64
	ctx      context.Context
	end      context.CancelFunc
}

// Use sends reads to c whenever it answers and follows storage, until ctx ends.
func (s *Store) Use(ctx context.Context, c cache.Cache, logger hclog.Logger) {
	s.expect(returnWait)
	defer s.expect(0)
	progress := pace{storage: s.Store}
	backoff := retry.Backoff{First: firstRetry, Max: lastRetry}
	for backoff.Wait(ctx) {
		revision, err := ping(ctx, c)
		if err != nil || progress.stalled() && progress.observe(ctx, revision) {
			continue
		}
		current := &uptime{cache: c, revision: revision}
		current.ctx, current.end = context.WithCancel(ctx)
		s.begin(current)
		logger.Debug("reading from the cache", "revision", revision)
		for retry.Sleep(current.ctx, pingInterval) {
			revision, err = ping(current.ctx, c)
			if err != nil || progress.observe(current.ctx, revision) {
				break
			}
		}
		if progress.stalled() {
			s.expect(0)
			logger.Warn("the cache has stopped following storage; reading from storage until it catches up",
				"revision", revision, "storage", progress.target)
		} else {
			s.expect(returnWait)
			logger.Debug("reading from storage while the cache is away")
		}
		current.end()
		backoff.Reset()
	}
}

func ping(ctx context.Context, c cache.Cache) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c.Revision(ctx)
}

func (s *Store) begin(next *uptime) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Use learns of an uptime's end a moment after its callers, who must already expect the next.
	s.uptime, s.expected = next, time.Time{}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Store) expect(within time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uptime, s.expected = nil, time.Now().Add(within)
}

// current returns nil while the cache is away.
func (s *Store) current() *uptime {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.uptime == nil || s.uptime.ctx.Err() != nil {
		return nil
	}
	return s.uptime
}

// await returns the current uptime or the next, or nil if ctx ends first.
func (s *Store) await(ctx context.Context) *uptime {
	for {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		if current := s.current(); current != nil {
			return current
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// awaitExpected waits only for a cache that has just been started or lost.
func (s *Store) awaitExpected(ctx context.Context) *uptime {
	s.mu.Lock()
	deadline := s.expected
	if s.uptime != nil {
		deadline = time.Now().Add(returnWait)
	}
	s.mu.Unlock()
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return s.await(ctx)
}

// call is one use of the cache. Its context ends with the uptime.
type call struct {
	*uptime
	ctx context.Context
	// silence ends the uptime. It runs only while the cache owes an answer.
	silence *time.Timer
	release func()
}

func (u *uptime) call(ctx context.Context) call {
	ctx, cancel := context.WithCancel(ctx)
	disarm, silence := context.AfterFunc(u.ctx, cancel), time.AfterFunc(timeout, u.end)
	return call{uptime: u, ctx: ctx, silence: silence, release: func() {
		silence.Stop()
		disarm()
		cancel()
	}}
}

// finish ends the call, and the uptime too if err says that the cache is gone.
func (c call) finish(err error) {
	if c.ctx.Err() == nil && errors.Is(err, cache.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded) {
		c.end()
	}
	c.release()
}
