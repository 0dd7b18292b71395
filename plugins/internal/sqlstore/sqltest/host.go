package sqltest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Metered gives env a registry, and returns what reads the number of rewinds from it.
func Metered(t *testing.T, env *plugin.Env) (rewinds func() int) {
	registry := prometheus.NewRegistry()
	env.Metrics = registry
	return func() int {
		families, err := registry.Gather()
		Must(t, err)
		for _, family := range families {
			if family.GetName() == "bulkhead_storage_rewinds_total" {
				return int(family.GetMetric()[0].GetCounter().GetValue())
			}
		}
		t.Fatal("there is no metric of rewinds")
		return 0
	}
}

// host is one process of a plugin. It never polls.
type host struct {
	*sqlstore.Store
	rewinds func() int
}

func openHost(t *testing.T, database sqlstore.Database, env plugin.Env) host {
	t.Helper()
	rewinds := Metered(t, &env)
	store, err := sqlstore.Open(t.Context(), database, time.Hour, env)
	Must(t, err)
	t.Cleanup(store.Close)
	return host{store, rewinds}
}

func (h host) wantRewinds(t *testing.T, want int) {
	t.Helper()
	if got := h.rewinds(); got != want {
		t.Errorf("%d rewinds were counted, want %d", got, want)
	}
}

// Get returns a key's item.
func Get(t *testing.T, store storage.Store, key string) storage.Item {
	t.Helper()
	item, _, err := store.Get(t.Context(), key)
	Must(t, err)
	return item
}

func revisionOf(t *testing.T, store storage.Store) int64 {
	t.Helper()
	revision, err := store.Revision(t.Context())
	Must(t, err)
	return revision
}

// Follow opens a watch of everything after a revision.
func Follow(t *testing.T, store storage.Store, after int64) storage.Watcher {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	watcher, err := store.Watch(ctx, storage.WatchRequest{After: after})
	Must(t, err)
	return watcher
}

// WantTold checks that a watcher is told to list again, before it has had any event.
func WantTold(t *testing.T, watcher storage.Watcher) {
	t.Helper()
	if batch, err := watcher.Next(); !errors.Is(err, storage.ErrCompacted) {
		t.Fatalf("a watch from the lost history gave %+v, %v", batch, err)
	}
}

// WantRecovered checks a store that has lost the key "lost", which was written at the revision shown.
func WantRecovered(t *testing.T, store storage.Store, shown int64) {
	t.Helper()
	WantTold(t, Follow(t, store, shown))
	item, revision, err := store.Get(t.Context(), "lost")
	if err != nil || item.Revision != 0 || revision < shown+1e9 {
		t.Fatalf("after a rewind from %d: %+v at revision %d, %v", shown, item, revision, err)
	}
	watcher := Follow(t, store, revision)
	written := Create(t, store, "after/"+time.Now().String())
	if batch, err := watcher.Next(); err != nil || len(batch.Events) != 1 || batch.Events[0].Revision != written {
		t.Fatalf("a new watch gave %+v, %v", batch, err)
	}
}
