package storecheck

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

const (
	identityKey  = "/registry/bulkhead/cluster"
	namespaceKey = "/registry/namespaces/kube-system"
)

var shared = datadir.Backend{Use: "etcd", Store: "external", StoreID: "1"}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError wants none for an empty text.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("error %v, want %q", err, want)
	}
}

func keysOf(store storage.Store) storecopy.Keyspace {
	return storecopy.Keyspace{Store: store, Prefix: "/registry"}
}

// holding returns a store with those keys and values, given in turn.
func holding(t *testing.T, entries ...string) storage.Store {
	store := memory.New()
	for i := 0; i < len(entries); i += 2 {
		_, err := store.Commit(t.Context(), storage.Write{Key: entries[i], Value: []byte(entries[i+1])})
		check(t, err)
	}
	return store
}

func revisionOf(t *testing.T, store storage.Store) int64 {
	revision, err := store.Revision(t.Context())
	check(t, err)
	return revision
}

func directory(t *testing.T, record string) *datadir.Dir {
	path := t.TempDir()
	if record != "" {
		check(t, os.WriteFile(filepath.Join(path, "bulkhead.json"), []byte(record), 0o600))
	}
	dir, err := datadir.Open(t.Context(), datadir.Options{Path: path})
	check(t, err)
	t.Cleanup(dir.Close)
	return dir
}

// link is a way to a store, which a test may swap. intercept, if set, may fail a commit.
type link struct {
	storage.Store
	intercept func(storage.Write) error
}

func (l *link) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	if l.intercept != nil {
		if err := l.intercept(write); err != nil {
			return storage.Outcome{}, err
		}
	}
	return l.Store.Commit(ctx, write)
}

type host struct {
	*Bound
	link  *link
	ended atomic.Pointer[error]
}

func newHost(t *testing.T, store storage.Store) *host {
	h := &host{link: &link{Store: store}}
	h.Bound = Bind(BindOptions{
		Keys: keysOf(h.link), Dir: directory(t, ""), Logger: hclog.NewNullLogger(),
		Backend: func() (datadir.Backend, bool) { return shared, false },
		End:     func(err error) { h.ended.Store(&err) },
	})
	return h
}

func startHost(t *testing.T, store storage.Store) *host {
	h := newHost(t, store)
	check(t, h.Admit(t.Context(), false))
	check(t, h.Settle(t.Context()))
	return h
}

func (h *host) recordedCluster(t *testing.T) datadir.Cluster {
	record, err := datadir.Read(h.options.Dir.Path())
	check(t, err)
	return record.Cluster
}
