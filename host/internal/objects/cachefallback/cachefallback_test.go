package cachefallback

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

const (
	healthy = iota
	dead
	frozen
)

// flakyCache answers from storage, an item a page, and fails as it is told to.
type flakyCache struct {
	store   storage.Store
	state   atomic.Int32
	watches atomic.Int32
	// asked is the last range's revision.
	asked int64
}

func (f *flakyCache) failure(ctx context.Context) error {
	switch f.state.Load() {
	case dead:
		return cache.ErrUnavailable
	case frozen:
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

func (f *flakyCache) Revision(ctx context.Context) (int64, error) {
	revision, _ := f.store.Revision(ctx)
	return revision, f.failure(ctx)
}

func (f *flakyCache) Get(ctx context.Context, _, key string, _ int64) (storage.Item, int64, error) {
	item, revision, _ := f.store.Get(ctx, key)
	return item, revision, f.failure(ctx)
}

func (f *flakyCache) Range(ctx context.Context, request cache.RangeRequest, yield func(cache.Page) error) error {
	f.asked = request.Revision
	plain := storage.RangeRequest{Span: request.Span, Limit: request.Limit}
	return f.store.Range(ctx, plain, func(page storage.Page) (err error) {
		for i := 0; err == nil && i < len(page.Items); i++ {
			if err = f.failure(ctx); err == nil {
				err = yield(cache.Page{Revision: page.Revision, Items: []cache.Item{{Item: page.Items[i]}}})
			}
		}
		return err
	})
}

func (f *flakyCache) Watch(ctx context.Context, _ string, request storage.WatchRequest) (storage.Watcher, error) {
	f.watches.Add(1)
	watcher, _ := f.store.Watch(ctx, request)
	return flakyWatcher{watcher, func() error { return f.failure(ctx) }}, f.failure(ctx)
}

type flakyWatcher struct {
	storage.Watcher
	failure func() error
}

func (w flakyWatcher) Next() (storage.Batch, error) {
	batch, err := w.Watcher.Next()
	if failure := w.failure(); failure != nil {
		return storage.Batch{}, failure
	}
	return batch, err
}

func eachFailure(t *testing.T, test func(t *testing.T, s *Store, c *flakyCache, failure int32)) {
	for name, failure := range map[string]int32{"dead": dead, "frozen": frozen} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := &flakyCache{store: memory.New()}
				s := New(c.store)
				go s.Use(t.Context(), c, hclog.NewNullLogger())
				s.await(t.Context())
				test(t, s, c, failure)
			})
		})
	}
}

func put(t *testing.T, store storage.Store, key string) int64 {
	outcome, err := store.Commit(t.Context(), storage.Write{Key: key})
	if err != nil {
		t.Fatal(err)
	}
	return outcome.Revision
}

func TestStorageFinishesABrokenRangeAtTheSameRevision(t *testing.T) {
	eachFailure(t, func(t *testing.T, s *Store, c *flakyCache, failure int32) {
		var last int64
		for _, key := range []string{"a", "c", "d", "e"} {
			last = put(t, c.store, key) // As by another host.
		}
		var got []string
		var remaining int64
		began := time.Now()
		query := Query{RangeRequest: cache.RangeRequest{Limit: 3}, Current: true}
		err := s.Select(t.Context(), query, func(page cache.Page) error {
			for _, item := range page.Items {
				got = append(got, item.Key)
			}
			remaining = page.Remaining
			if c.state.Swap(failure) == healthy {
				put(t, s, "b")
			}
			return nil
		})
		if err != nil || !slices.Equal(got, []string{"a", "c", "d"}) || remaining != 1 || c.asked != last {
			t.Errorf("got %q with %d left, %v, having asked the cache for revision %d of %d",
				got, remaining, err, c.asked, last)
		}
		item, _, err := s.GetStale(t.Context(), "", "b", 0)
		if err != nil || item.Revision == 0 || time.Since(began) > timeout {
			t.Errorf("got %+v, %v after %s; only the first read may wait", item, err, time.Since(began))
		}
	})
}

func TestWatchLeavesTheCacheAndReturns(t *testing.T) {
	eachFailure(t, func(t *testing.T, s *Store, c *flakyCache, failure int32) {
		watcher, err := Source{Store: s}.Watch(t.Context(), storage.WatchRequest{After: 1})
		if err != nil {
			t.Fatal(err)
		}
		defer watcher.Close()
		for i, state := range []int32{healthy, failure, failure, healthy, healthy, healthy} {
			c.state.Store(state)
			key := fmt.Sprint(i)
			put(t, s, key)
			var batch storage.Batch
			for len(batch.Events) == 0 && err == nil {
				batch, err = watcher.Next()
			}
			if err != nil || len(batch.Events) != 1 || batch.Events[0].Key != key {
				t.Fatalf("got %+v, %v; want only %s", batch, err, key)
			}
			time.Sleep(time.Second)
		}
		if got := c.watches.Load(); got != 2 {
			t.Errorf("the cache was watched %d times, want once before its failure and once after", got)
		}
	})
}

func TestHistoryWaitsForACacheThatRestartsButNotForLong(t *testing.T) {
	eachFailure(t, func(t *testing.T, s *Store, c *flakyCache, failure int32) {
		for outage, wantCached := range map[time.Duration]bool{2 * time.Second: true, 10 * time.Second: false} {
			c.state.Store(failure)
			time.AfterFunc(outage, func() { c.state.Store(healthy) })
			opened, err := Source{Store: s, History: true}.Watch(t.Context(), storage.WatchRequest{After: 1})
			if err != nil || opened.(*watcher).leg.cached != wantCached {
				t.Fatalf("in an outage of %s: got %v, want the cache: %t", outage, err, wantCached)
			}
			opened.Close()
			s.await(t.Context())
		}
	})
}
