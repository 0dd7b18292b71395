package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// upkeepInterval is how often windows are trimmed, and a quiet watch is moved ahead of compaction.
	upkeepInterval = 5 * time.Second
	// After a failure the pause doubles from firstPause to lastPause, until the cache advances again.
	firstPause, lastPause = 10 * time.Millisecond, time.Second
)

var errRewound = errors.New("storage is at an earlier revision than the cache")

// run follows storage until ctx ends. A broken watch is continued where it stopped; only the loss
// of the history that it needs leads to a new list.
func (c *cacher) run(ctx context.Context) {
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	upkeep.Go(func() { c.keepUp(ctx) })

	var current *state
	backoff := retry.Backoff{First: firstPause, Max: lastPause}
	for ctx.Err() == nil {
		var err error
		if current == nil {
			current, err = c.list(ctx)
		}
		if err == nil {
			before := current.revision
			err = c.follow(ctx, current)
			if current.revision > before {
				backoff.Reset()
			}
			if errors.Is(err, storage.ErrCompacted) || errors.Is(err, errRewound) {
				c.logger.Warn("listing storage again", "cause", err)
				c.drop(current)
				current = nil
			}
		}
		pause := backoff.Next()
		if pause < lastPause {
			c.logger.Debug("lost touch with storage", "cause", err)
		} else if ctx.Err() == nil {
			c.logger.Warn("cannot follow storage", "cause", err)
		}
		retry.Sleep(ctx, pause)
	}
}

func (c *cacher) list(ctx context.Context) (*state, error) {
	s := &state{layout: c.layout, config: c.config, resources: map[string]*held{}, dropped: make(chan struct{})}
	request := storage.RangeRequest{Span: storage.Prefix(c.layout.Root())}
	err := c.store.Range(ctx, request, func(page storage.Page) error {
		s.listed, s.revision = page.Revision, page.Revision
		for _, item := range page.Items {
			if held := s.at(c.layout.PrefixOf(item.Key)); held != nil {
				held.Load(item)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lists++
	return s, nil
}

// follow serves from s, and applies events to it until the watch fails.
func (c *cacher) follow(ctx context.Context, s *state) error {
	// A store that lost its data would accept the watch, as one of the future.
	revision, err := c.store.Revision(ctx)
	if err != nil {
		return err
	}
	if revision < s.revision {
		return errRewound
	}
	source, err := c.store.Watch(ctx, storage.WatchRequest{Span: storage.Prefix(c.layout.Root()), After: s.revision})
	if err != nil {
		return err
	}
	defer source.Close()
	c.publish(s, source)
	defer c.publish(s, nil)
	for {
		batch, err := source.Next()
		if err != nil {
			return err
		}
		c.apply(s, batch)
	}
}

func (c *cacher) publish(s *state, source storage.Watcher) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state, c.source = s, source
	c.advanced.fire()
}

func (c *cacher) drop(s *state) {
	c.publish(nil, nil)
	close(s.dropped)
}

func (c *cacher) apply(s *state, batch storage.Batch) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range batch.Events {
		if held := s.at(c.layout.PrefixOf(event.Key)); held != nil {
			held.Apply(event, now)
			held.changed.fire()
		}
	}
	s.revision = batch.Revision
	c.advanced.fire()
}

func (c *cacher) keepUp(ctx context.Context) {
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-c.asked:
		case <-ctx.Done():
			return
		}
		revision, err := c.storageRevision(ctx)
		c.mu.Lock()
		if err == nil {
			c.hurry(revision)
		}
		for held := range c.allHeld {
			held.Trim(time.Now())
		}
		c.mu.Unlock()
	}
}

// storageRevision does not wait long for a store that is down.
func (c *cacher) storageRevision(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return c.store.Revision(ctx)
}

// allHeld needs the lock.
func (c *cacher) allHeld(yield func(*held) bool) {
	if c.state == nil {
		return
	}
	for _, held := range c.state.resources {
		if held != nil && !yield(held) {
			return
		}
	}
}
