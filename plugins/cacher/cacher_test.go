package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/cache/cachetest"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

const pods = "/registry/pods/"

func run(t *testing.T, store storage.Store, settings config.Config) *cacher {
	layout, err := stored.NewLayout(plugin.Env{StoragePrefix: cachetest.Prefix, Resources: []plugin.Resource{
		{Plural: "events", KeyPrefix: "events/"},
		{Plural: "pods", KeyPrefix: "pods/"},
		{Plural: "secrets", KeyPrefix: "secrets/"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	c := newCacher(store, layout, settings, hclog.NewNullLogger())
	var running sync.WaitGroup
	running.Go(func() { c.run(t.Context()) })
	t.Cleanup(running.Wait)
	return c
}

func TestConformance(t *testing.T) {
	cachetest.Run(t, func(t *testing.T, store storage.Store) cache.Cache { return run(t, store, config.Defaults()) })
}

// backend counts watches, and can break them and stand for a store that was swapped.
type backend struct {
	storage.Store
	mu      sync.Mutex
	open    []storage.Watcher
	watches atomic.Int64
}

func (b *backend) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	watcher, err := b.current().Watch(ctx, request)
	b.watches.Add(1)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open = append(b.open, watcher)
	return watcher, err
}

func (b *backend) Revision(ctx context.Context) (int64, error) { return b.current().Revision(ctx) }

func (b *backend) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	return b.current().Range(ctx, request, yield)
}

func (b *backend) current() storage.Store {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Store
}

func (b *backend) swap(store storage.Store) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Store = store
}

func (b *backend) breakWatches() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, watcher := range b.open {
		watcher.Close()
	}
}

// create makes count Pods, one a revision, and returns the last revision.
func create(t *testing.T, store storage.Store, count int) (revision int64) {
	t.Helper()
	for range count {
		revision, _ = store.Revision(t.Context())
		outcome, err := store.Commit(t.Context(), storage.Write{
			Key: fmt.Sprint(pods, "a/", revision), Value: make([]byte, 1000),
		})
		if err != nil {
			t.Fatal(err)
		}
		revision = outcome.Revision
	}
	return revision
}

// events counts those between two revisions.
func events(ctx context.Context, c *cacher, after, upTo int64) (count int64, err error) {
	watcher, err := c.Watch(ctx, pods, storage.WatchRequest{Span: storage.Prefix(pods), After: after})
	if err != nil {
		return 0, err
	}
	defer watcher.Close()
	for batch := (storage.Batch{}); err == nil && batch.Revision < upTo; count += int64(len(batch.Events)) {
		batch, err = watcher.Next()
	}
	return count, err
}

func wantEvents(t *testing.T, c *cacher, after, upTo int64) {
	t.Helper()
	if count, err := events(t.Context(), c, after, upTo); err != nil || count != upTo-after {
		t.Errorf("after %d: got %d events, %v; want %d", after, count, err, upTo-after)
	}
}

func wantDeclined(t *testing.T, c *cacher, after, upTo int64) {
	t.Helper()
	if count, err := events(t.Context(), c, after, upTo); !errors.Is(err, cache.ErrNotHeld) {
		t.Errorf("after %d: got %d events, %v; want ErrNotHeld", after, count, err)
	}
}

func TestOneRefillServesWatchersFromAnyUncompactedRevision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &backend{Store: memory.New()}
		last := create(t, store, 100)
		if err := store.Compact(t.Context(), 30); err != nil {
			t.Fatal(err)
		}
		c := run(t, store, config.Defaults())
		synctest.Wait()
		var crowd sync.WaitGroup
		for after := last - 1; after > 90; after-- {
			crowd.Go(func() { wantEvents(t, c, after, last) })
		}
		crowd.Wait()
		wantEvents(t, c, 30, last)
		wantDeclined(t, c, 29, last)
		if got := store.watches.Load(); got != 2 {
			t.Errorf("storage served %d watches, want the cache's own and one refill", got)
		}
	})
}

func TestRefillKeepsTheNewestEventsWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, settings := memory.New(), config.Defaults()
		settings.WindowBytes = 12_000
		last := create(t, store, 100)
		c := run(t, store, settings)
		synctest.Wait()
		wantDeclined(t, c, last-11, last)
		wantEvents(t, c, last-10, last)
	})
}

func TestWindowLastsItsDurationAndAQuietOneLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		c := run(t, store, config.Defaults())
		synctest.Wait()
		last := create(t, store, 3)
		time.Sleep(75 * time.Second)
		wantEvents(t, c, 1, last)
		time.Sleep(time.Hour)
		wantDeclined(t, c, last-1, last)
		wantEvents(t, c, last, create(t, store, 1))
	})
}

func TestOnlyLostHistoryLeadsToANewList(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile      func(*testing.T, *backend)
		lists, objects int
	}{
		"broken": {func(t *testing.T, b *backend) { create(t, b, 2) }, 1, 7},
		"compacted": {func(t *testing.T, b *backend) {
			if err := b.Compact(t.Context(), create(t, b, 2)); err != nil {
				t.Fatal(err)
			}
		}, 2, 7},
		"emptied": {func(_ *testing.T, b *backend) { b.swap(memory.New()) }, 2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := &backend{Store: memory.New()}
				create(t, store, 5)
				c := run(t, store, config.Defaults())
				synctest.Wait()
				store.breakWatches()
				synctest.Wait()
				test.meanwhile(t, store)
				time.Sleep(time.Second)
				objects := 0
				request := cache.RangeRequest{Resource: pods, Span: storage.Prefix(pods)}
				err := c.Range(t.Context(), request, func(page cache.Page) error {
					objects += len(page.Items)
					return nil
				})
				if err != nil || objects != test.objects || c.lists != test.lists {
					t.Errorf("got %d objects after %d lists, %v; want %d after %d",
						objects, c.lists, err, test.objects, test.lists)
				}
			})
		})
	}
}

func TestUncachedResourcesAreDeclined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := run(t, memory.New(), config.Defaults())
		synctest.Wait()
		for resource, held := range map[string]bool{
			pods: true, "/registry/example.com/widgets/": true,
			"/registry/events/": false, "/registry/ranges/": false, "/other/pods/": false, pods + "a/": false,
			"/registry/": false,
		} {
			if _, _, err := c.Get(t.Context(), resource, resource+"key", 0); errors.Is(err, cache.ErrNotHeld) == held {
				t.Errorf("%s: got %v", resource, err)
			}
		}
	})
}

func TestRevisionKeepsUpWithWritesOutsideThePrefix(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		c := run(t, store, config.Defaults())
		synctest.Wait()
		outcome, err := store.Commit(t.Context(), storage.Write{Key: "elsewhere"})
		if err != nil {
			t.Fatal(err)
		}
		_, _ = c.Revision(t.Context())
		synctest.Wait()
		if got, err := c.Revision(t.Context()); got != outcome.Revision {
			t.Errorf("asked again, it is at %d, %v; want %d", got, err, outcome.Revision)
		}
	})
}
