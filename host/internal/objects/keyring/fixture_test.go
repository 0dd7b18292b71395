package keyring

import (
	"context"
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

const prefix = "/registry"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

// cluster is a shared store, and what else its hosts can see.
type cluster struct {
	storage.Store
	t *testing.T
	// commit, if set, takes the place of the store's.
	commit   atomic.Pointer[func(storage.Write) (storage.Outcome, error)]
	released atomic.Bool
}

func newCluster(t *testing.T) *cluster { return &cluster{Store: memory.New(), t: t} }

func (c *cluster) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	if commit := c.commit.Load(); commit != nil {
		return (*commit)(write)
	}
	return c.Store.Commit(ctx, write)
}

func (c *cluster) intercept(commit func(storage.Write) (storage.Outcome, error)) {
	c.commit.Store(&commit)
}

func (c *cluster) record() []byte {
	item, _, err := c.Get(c.t.Context(), RecordKey(prefix))
	must(c.t, err)
	return item.Value
}

// put deletes the key if value is nil.
func (c *cluster) put(key string, value []byte) {
	item, _, err := c.Get(c.t.Context(), key)
	must(c.t, err)
	_, err = c.Store.Commit(c.t.Context(), storage.Write{Key: key, IfRevision: item.Revision, Value: value, Delete: value == nil})
	must(c.t, err)
}

type host struct {
	*Ring
	dir  string
	stop func()
	// broken makes the host fail to put keys in force.
	broken atomic.Bool
	ended  atomic.Pointer[error]
}

func (c *cluster) open(dir, signingKeyFile string) (*host, error) {
	ring, err := Open(Options{DataDir: dir, SigningKeyFile: signingKeyFile, Logger: hclog.NewNullLogger()})
	if err != nil {
		return nil, err
	}
	h := &host{Ring: ring, dir: dir}
	ring.Attach(Link{
		Keyspace: storecopy.Keyspace{Store: c, Prefix: prefix},
		Shared:   func() bool { return true },
		Self:     Host{ID: rand.Text(), Name: filepath.Base(dir)},
		Use: func(context.Context) error {
			if h.broken.Load() {
				return os.ErrInvalid
			}
			return nil
		},
		Traces:   func(context.Context) ([]string, error) { return nil, nil },
		RollCall: func(context.Context) (bool, error) { return c.released.Load(), nil },
		End:      func(err error) { h.ended.Store(&err) },
	})
	return h, ring.Unlock(c.t.Context(), c, prefix)
}

func (c *cluster) try(dir, signingKeyFile string) (*host, error) {
	h, err := c.open(dir, signingKeyFile)
	if err == nil {
		err = h.Join(c.t.Context())
	}
	if err == nil {
		err = h.Settle(c.t.Context())
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(c.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		h.Follow(ctx)
	}()
	h.stop = func() {
		cancel()
		<-done
	}
	c.t.Cleanup(h.stop)
	return h, nil
}

func (c *cluster) start(dir string) *host {
	c.t.Helper()
	h, err := c.try(dir, "")
	must(c.t, err)
	return h
}

func (h *host) current(kind Kind) string {
	key, _ := h.Keys().Current(kind)
	return key.ID
}

func (h *host) accepts(kind Kind, id string) bool { return holds(h.Keys().Of(kind), id) }

func (h *host) rotate(t *testing.T, kind Kind) string {
	t.Helper()
	key, err := h.Rotate(t.Context(), kind, func(string) {})
	must(t, err)
	return key.ID
}

func (h *host) reload(t *testing.T) {
	t.Helper()
	edited, err := h.Edited("")
	must(t, err)
	must(t, h.Take(t.Context(), edited, ""))
	must(t, h.AwaitHosts(t.Context(), func(string) {}))
}

func pkiFile(dir, name string) string { return filepath.Join(dir, "pki", name) }

// dirWith returns a new data directory that has those files of another's.
func dirWith(t *testing.T, from string, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	copyFiles(t, from, dir, names...)
	return dir
}

func copyFiles(t *testing.T, from, to string, names ...string) {
	t.Helper()
	must(t, os.MkdirAll(pkiFile(to, ""), 0o700))
	for _, name := range names {
		content, err := os.ReadFile(pkiFile(from, name))
		must(t, err)
		must(t, os.WriteFile(pkiFile(to, name), content, 0o600))
	}
}

var pemNames = []string{"ca.crt", "ca.key", "service-account.key"}

// served makes dir one that a build without a keyring has served.
func served(t *testing.T, dir string) string {
	must(t, os.WriteFile(filepath.Join(dir, "bulkhead.json"), []byte(`{"format":1,"backend":"storage-etcd"}`), 0o600))
	return dir
}

// releasedDir has keys of its own, and no cluster key.
func releasedDir(t *testing.T) string {
	return served(t, dirWith(t, newCluster(t).start(t.TempDir()).dir, pemNames...))
}

func files(t *testing.T, dir string) map[string]string {
	entries, _ := os.ReadDir(pkiFile(dir, ""))
	found := map[string]string{}
	for _, entry := range entries {
		content, err := os.ReadFile(pkiFile(dir, entry.Name()))
		must(t, err)
		found[entry.Name()] = string(content)
	}
	return found
}

func names(t *testing.T, dir string) string {
	return strings.Join(slices.Sorted(maps.Keys(files(t, dir))), " ")
}

func wantSame(t *testing.T, hosts ...*host) {
	t.Helper()
	for _, h := range hosts[1:] {
		if h.Keys().digest != hosts[0].Keys().digest {
			t.Fatal("the hosts hold different keys")
		}
		for _, name := range append(pemNames[:2:2], keyFileName) {
			if files(t, h.dir)[name] != files(t, hosts[0].dir)[name] {
				t.Fatalf("the hosts' %s differ", name)
			}
		}
	}
}
