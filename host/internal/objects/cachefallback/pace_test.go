package cachefallback

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

func TestACacheThatStopsFollowingIsLeftUntilItCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The cache has a store of its own, which sees only what the test repeats there.
		backend, c := memory.New(), &flakyCache{store: memory.New()}
		s := New(backend)
		go s.Use(t.Context(), c, hclog.NewNullLogger())
		first := s.await(t.Context())
		watcher, err := Source{Store: s, History: true}.Watch(t.Context(), storage.WatchRequest{After: 1})
		if err != nil {
			t.Fatal(err)
		}
		defer watcher.Close()
		time.Sleep(time.Minute)
		if s.current() != first {
			t.Fatal("a cache with nothing to follow was left")
		}

		put(t, backend, "a") // As by another host.
		put(t, backend, "b")
		began := time.Now()
		if batch, err := watcher.Next(); err != nil || len(batch.Events) != 2 || time.Since(began) > 5*time.Second {
			t.Fatalf("got %+v, %v after %s; want both events within 5 s", batch, err, time.Since(began))
		}
		for _, key := range []string{"a", "b"} {
			if time.Sleep(time.Minute); s.current() != nil {
				t.Fatalf("the cache is in use though it lacks %s", key)
			}
			put(t, c.store, key)
		}
		if time.Sleep(time.Second); s.current() == nil {
			t.Error("the cache has caught up, and is not in use")
		}
	})
}

func TestACacheThatIsBehindButAdvancingIsKept(t *testing.T) {
	p := pace{storage: memory.New()}
	if err := p.storage.RaiseRevision(t.Context(), 100); err != nil {
		t.Fatal(err)
	}
	for ping := range int64(30) {
		if p.observe(t.Context(), 1+ping/stalledPings) {
			t.Fatalf("it counts as stalled at ping %d", ping)
		}
	}
}
