package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/embedded"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

const object = "/registry/configmaps/one"

// host runs the plugin's processes, one after the other.
type host struct {
	storage.Store
	t        *testing.T
	env      plugin.Env
	settings config.Config
	metrics  *prometheus.Registry
	stop     func()
}

func newHost(t *testing.T, settings config.Config) *host {
	h := &host{t: t, env: hosted(t.TempDir()), settings: settings, stop: func() {}}
	h.env.StorageSocket = filepath.Join(t.TempDir(), "storage")
	h.restart()
	return h
}

func (h *host) restart() {
	h.stop()
	h.metrics = prometheus.NewRegistry()
	h.env.Metrics = h.metrics
	instance, err := start(bounded(h.t), h.env, h.settings)
	must(h.t, err)
	h.Store = instance.Service
	h.stop = sync.OnceFunc(func() { must(h.t, instance.Stop(context.Background())) })
	h.t.Cleanup(h.stop)
}

func (h *host) revision() int64 {
	h.t.Helper()
	revision, err := h.Revision(bounded(h.t))
	must(h.t, err)
	return revision
}

func (h *host) wantRewinds(want float64) {
	h.t.Helper()
	h.revision()
	families, err := h.metrics.Gather()
	must(h.t, err)
	if got := families[0].GetMetric()[0].GetCounter().GetValue(); got != want {
		h.t.Fatalf("%v rewinds were counted, want %v", got, want)
	}
}

// awaitAnswer repeats a call while it is refused for another reason, since a refusal stands for a moment.
func (h *host) awaitAnswer(want string, call func(context.Context) error) {
	h.t.Helper()
	for ctx := bounded(h.t); ; time.Sleep(time.Millisecond) {
		err := call(ctx)
		if strings.Contains(fmt.Sprint(err), want) {
			return
		}
		if !errors.Is(err, storage.ErrUnavailable) {
			h.t.Fatalf("want %q: %v", want, err)
		}
	}
}

func (h *host) awaitServed() {
	h.awaitAnswer(fmt.Sprint(nil), func(ctx context.Context) error { _, err := h.Revision(ctx); return err })
}

// wantTold checks that nobody can go on from a revision.
func (h *host) wantTold(shown int64) {
	h.t.Helper()
	if now := h.revision(); now <= shown {
		h.t.Errorf("the revision is %d, and %d has been shown", now, shown)
	}
	if _, err := h.Watch(bounded(h.t), storage.WatchRequest{After: shown}); !errors.Is(err, storage.ErrCompacted) {
		h.t.Errorf("a watch after %d: %v", shown, err)
	}
}

func found(t *testing.T, store storage.Store, cluster string) {
	put(t, store, continuity.ClusterKey("/registry"), fmt.Sprintf(`{"id": %q}`, cluster))
}

func copyOf(t *testing.T, dir string) string {
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func putBack(t *testing.T, copied, dir string) {
	must(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(copied))))
}

// movable is an external etcd that keeps its port, whatever data it is started on.
type movable struct {
	t        *testing.T
	config   *embed.Config
	settings config.Config
	stop     func()
}

func newMovable(t *testing.T) *movable {
	m := &movable{t: t, config: memberConfig(t, "http"), settings: config.Defaults()}
	address := m.start()
	m.config.ListenClientUrls = []url.URL{{Scheme: "http", Host: address}}
	m.settings.Endpoints = []string{"http://" + address}
	return m
}

func (m *movable) start() (address string) {
	etcd, err := embed.StartEtcd(m.config)
	must(m.t, err)
	m.stop = sync.OnceFunc(func() {
		etcd.Server.HardStop()
		etcd.Close()
	})
	m.t.Cleanup(m.stop)
	<-etcd.Server.ReadyNotify()
	return etcd.Clients[0].Addr().String()
}

func (m *movable) save() (copied string) {
	m.stop()
	defer m.start()
	return copyOf(m.t, m.config.Dir)
}

func (m *movable) restore(copied string) {
	m.stop()
	putBack(m.t, copied, m.config.Dir)
	m.start()
}

// unaware is a client that checks nothing, as kube-apiserver is.
func (m *movable) unaware() storage.Store {
	env := hosted("")
	env.Host.ID = ""
	instance, err := start(bounded(m.t), env, m.settings)
	must(m.t, err)
	m.t.Cleanup(func() { must(m.t, instance.Stop(context.Background())) })
	return instance.Service
}

func TestEmbeddedJumpsAfterItsFolderIsPutBack(t *testing.T) {
	h := newHost(t, config.Defaults())
	found(t, h, "ours")
	kept := put(t, h, object, "kept")
	h.stop()
	copied := copyOf(t, h.env.DataDir)
	for range 2 {
		h.restart()
		h.wantRewinds(0)
		shown := put(t, h, object, "lost")
		h.stop()
		putBack(t, copied, h.env.DataDir)
		h.restart()
		h.wantTold(shown + 1e6)
		h.wantRewinds(1)
		if item := get(t, h, object); string(item.Value) != "kept" || item.Revision != kept {
			t.Errorf("the item is %+v", item)
		}
	}
}

func TestExternalTellsAnotherHistoryFromItsOwn(t *testing.T) {
	overwrite := func(t *testing.T, other storage.Store) {
		for i := range 5 {
			put(t, other, object, fmt.Sprint("written since ", i))
		}
	}
	for name, c := range map[string]struct {
		// lose makes the history that is lost, and since the one that takes its place.
		lose  func(h *host, other storage.Store)
		since func(t *testing.T, other storage.Store)
	}{
		"a lower revision": {lose: func(h *host, _ storage.Store) { put(h.t, h, object, "lost") }},
		"another value":    {func(h *host, _ storage.Store) { put(h.t, h, object, "lost") }, overwrite},
		"a lost deletion": {
			func(h *host, _ storage.Store) { removeAll(h.t, h, []storage.Item{get(h.t, h, object)}) }, overwrite,
		},
		"a change that a watch saw": {func(h *host, other storage.Store) {
			watcher, err := h.Watch(bounded(h.t), storage.WatchRequest{After: h.revision()})
			must(h.t, err)
			defer watcher.Close()
			put(h.t, other, object, "lost")
			_, err = watcher.Next()
			must(h.t, err)
		}, overwrite},
		"a revision outside the prefix that a read saw": {func(h *host, other storage.Store) {
			put(h.t, other, "/another tenant", "lost")
			h.awaitProof(h.revision())
		}, overwrite},
		"a history that is compacted": {
			func(h *host, _ storage.Store) { put(h.t, h, object, "lost") },
			func(t *testing.T, other storage.Store) {
				put(t, other, "/registry/other", "1")
				must(t, other.Compact(bounded(t), put(t, other, "/registry/other", "2")))
			},
		},
	} {
		for _, restarts := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, restart %t", name, restarts), func(t *testing.T) {
				t.Parallel()
				etcd := newMovable(t)
				h, other := newHost(t, etcd.settings), etcd.unaware()
				found(t, h, "ours")
				put(t, h, object, "kept")
				copied := etcd.save()
				h.wantRewinds(0)
				c.lose(h, other)
				shown := h.revision()
				etcd.restore(copied)
				if c.since != nil {
					c.since(t, other)
				}
				value := string(get(t, other, object).Value)
				if restarts {
					h.restart()
				}
				h.wantTold(shown)
				h.wantRewinds(1)
				if got := string(get(t, h, object).Value); got != value {
					t.Errorf("the value has changed from %q to %q", value, got)
				}
				h.restart()
				h.wantRewinds(0)
			})
		}
	}
}

// awaitProof waits until the plugin's file proves a revision.
func (h *host) awaitProof(revision int64) {
	env := h.env
	env.Metrics = nil
	reader := continuity.New(env)
	defer reader.Close()
	for ctx := bounded(h.t); reader.Recall(h.settings.Store()+" of ours").Proved < revision; {
		must(h.t, ctx.Err())
		time.Sleep(10 * time.Millisecond)
	}
}

func TestARevisionOfTheLostHistoryMatchesNoValue(t *testing.T) {
	etcd := newMovable(t)
	h := newHost(t, etcd.settings)
	found(t, h, "ours")
	copied := etcd.save()
	h.revision()
	lost := put(t, h, object, "lost")
	etcd.restore(copied)
	if reused := put(t, etcd.unaware(), object, "written since"); reused != lost {
		t.Fatalf("the revisions are %d and %d", lost, reused)
	}
	h.revision()
	outcome, err := h.Commit(bounded(t), storage.Write{Key: object, IfRevision: lost, Value: []byte("stale")})
	if err != nil || outcome.Committed || string(outcome.Current.Value) != "written since" {
		t.Errorf("a write that builds on the lost value: %+v, %v", outcome, err)
	}
}

func TestHostsThatNoticeOneRewindAllRecover(t *testing.T) {
	etcd := newMovable(t)
	hosts := []*host{newHost(t, etcd.settings), newHost(t, etcd.settings), newHost(t, etcd.settings)}
	found(t, hosts[0], "ours")
	copied := etcd.save()
	var shown int64
	for _, h := range hosts {
		shown = put(t, h, object, "lost")
	}
	etcd.restore(copied)
	var noticing sync.WaitGroup
	for _, h := range hosts[1:] {
		noticing.Go(func() { _, _ = h.Revision(bounded(t)) })
	}
	noticing.Wait()
	for _, h := range hosts {
		h.wantTold(shown)
		put(t, h, object, "since")
	}
	settled := hosts[0].revision()
	for _, h := range hosts {
		h.restart()
		h.wantRewinds(0)
	}
	if now := hosts[0].revision(); now != settled {
		t.Errorf("the revision went on from %d to %d", settled, now)
	}
}

func TestNormalWorkIsNoRewind(t *testing.T) {
	etcd := newMovable(t)
	h, other := newHost(t, etcd.settings), etcd.unaware()
	found(t, h, "ours")
	remove := func(store storage.Store) int64 { return removeAll(t, store, []storage.Item{get(t, store, object)}) }
	compact := func(revision int64) { must(t, other.Compact(bounded(t), revision)) }
	for _, work := range []func(){
		func() { put(t, h, object, "a"); put(t, other, object, "b") },
		func() { remove(h); put(t, other, object, "c") },
		func() { compact(remove(h)) },
		func() { compact(put(t, h, object, "d")) },
		func() { put(t, h, object, "e"); compact(put(t, other, object, "f")) },
		func() { put(t, h, object, "g"); compact(remove(other)) },
		func() { put(t, h, object, "h"); put(t, other, "/another tenant", "i"); h.awaitProof(h.revision()) },
		func() { compact(put(t, other, "/another tenant", "j")); h.awaitProof(h.revision()) },
		func() { put(t, h, "/shared", "k"); put(t, other, "/shared", "l"); h.awaitProof(h.revision()) },
	} {
		work()
		before, err := other.Revision(bounded(t))
		must(t, err)
		h.restart()
		h.wantRewinds(0)
		if after := h.revision(); after != before {
			t.Fatalf("the check took the revision from %d to %d", before, after)
		}
	}
}

func TestExternalLeavesAnotherClustersStoreAlone(t *testing.T) {
	etcd := newMovable(t)
	empty := etcd.save()
	found(t, etcd.unaware(), "theirs")
	theirs := etcd.save()
	etcd.restore(empty)
	h := newHost(t, etcd.settings)
	found(t, h, "ours")
	put(t, h, object, "1")
	shown := put(t, h, object, "2")
	ours := etcd.save()

	for want, copied := range map[string]string{`now holds cluster "theirs"`: theirs, "now holds none": empty} {
		etcd.restore(copied)
		other := etcd.unaware()
		before, err := other.Revision(bounded(t))
		must(t, err)
		h.awaitAnswer(want, func(ctx context.Context) error {
			_, err := h.Commit(ctx, storage.Write{Key: object})
			return err
		})
		second := &host{t: t, env: h.env, settings: h.settings, stop: func() {}}
		second.restart()
		second.wantRewinds(0)
		second.stop()
		if after, err := other.Revision(bounded(t)); err != nil || after != before {
			t.Errorf("the revision went from %d to %d: %v", before, after, err)
		}
	}
	etcd.restore(ours)
	h.awaitServed()
	h.wantRewinds(0)
	must(t, readAt(t, h, shown))
}

func TestACopyThatTheHostRefusesChangesNeitherCopy(t *testing.T) {
	left, current := newMovable(t), newMovable(t)
	h, inLeft := newHost(t, current.settings), left.unaware()
	found(t, inLeft, "ours")
	leftAt := put(t, inLeft, object, "stale")
	found(t, h, "ours")
	put(t, h, object, "1")
	shown := put(t, h, object, "2")

	h.settings = left.settings
	h.restart()
	get(t, h, continuity.ClusterKey("/registry"))
	get(t, h, "/registry/bulkhead/unfinished")
	if now, err := inLeft.Revision(bounded(t)); err != nil || now != leftAt {
		t.Errorf("the refused copy went from revision %d to %d: %v", leftAt, now, err)
	}
	h.settings = current.settings
	h.restart()
	h.wantRewinds(0)
	if now := h.revision(); now != shown {
		t.Errorf("the current copy went from revision %d to %d", shown, now)
	}
}

func TestEmbeddedStopsWritingWhenItsFolderIsSwapped(t *testing.T) {
	dir, lost := filepath.Join(t.TempDir(), "data"), make(chan error, 2)
	options := embedded.Options{Dir: dir, Logger: hosted("").Logger, Lost: func(cause error) { lost <- cause }}
	etcd, err := embedded.Start(bounded(t), options)
	must(t, err)
	defer func() { must(t, etcd.Close()) }()
	served := store.New(etcd, time.Now)
	put(t, served, object, "kept")
	putBack(t, copyOf(t, dir), dir)

	if err := etcd.Shrink(bounded(t)); err == nil {
		t.Error("the folder that was put back has been shrunk")
	}
	if segments, _ := filepath.Glob(filepath.Join(dir, "member/wal/*.wal")); len(segments) == 0 {
		t.Error("the folder that was put back has lost its log")
	}
	_, err = served.Commit(bounded(t), storage.Write{Key: "/registry/configmaps/two"})
	if !errors.Is(err, storage.ErrUnavailable) || len(lost) == 0 {
		t.Errorf("a write to files that no start would find: %v, and %d losses were told", err, len(lost))
	}
}

// raise does to a stopped etcd's folder what etcdutl's --bump-revision does.
func raise(t *testing.T, dir string, revision int64) {
	etcd, err := embedded.Start(bounded(t), embedded.Options{Dir: dir, Logger: hosted("").Logger})
	must(t, err)
	must(t, errors.Join(etcd.RaiseRevision(bounded(t), revision), etcd.Close()))
}

func TestExternalNamesTheCommandForAGapTooWide(t *testing.T) {
	etcd := newMovable(t)
	h := newHost(t, etcd.settings)
	found(t, h, "ours")
	copied := etcd.save()
	raised := copyOf(t, copied)
	raise(t, raised, 1e8)
	etcd.restore(raised)
	h.wantRewinds(0)
	shown := put(t, h, object, "lost")

	etcd.restore(copied)
	var bump int64
	for range 2 {
		_, err := h.Revision(bounded(t))
		_, advice, _ := strings.Cut(fmt.Sprint(err), "etcdutl snapshot restore FILE --bump-revision ")
		if _, unread := fmt.Sscan(advice, &bump); unread != nil || !errors.Is(err, storage.ErrUnavailable) {
			t.Fatalf("the error is %v", err)
		}
		h.restart()
	}
	raise(t, copied, bump)
	etcd.restore(copied)
	h.awaitServed()
	h.wantTold(shown)
}

func TestExternalFollowsItsClusterToANewEtcdClusterID(t *testing.T) {
	etcd := newMovable(t)
	h := newHost(t, etcd.settings)
	found(t, h, "ours")
	shown := put(t, h, object, "lost")
	etcd.config.InitialClusterToken = "restored"
	etcd.restore(t.TempDir())
	found(t, etcd.unaware(), "ours")
	h.wantTold(shown)
	h.wantRewinds(1)
}

func TestAUserWhoMayNotCompactStillEndsEveryWatch(t *testing.T) {
	cluster := startCluster(t, 0)
	cluster.settings.Username, cluster.settings.CompactionInterval = "limited", 0
	h := newHost(t, cluster.settings)
	found(t, h, "ours")
	shown := put(t, h, object, "kept") + 5
	h.stop()
	h.env.Metrics = nil
	earlier := continuity.New(h.env)
	earlier.Recall(h.settings.Store() + " of ours")
	earlier.Note(shown, nil)
	earlier.Close()
	for range 2 {
		h.restart()
		h.wantTold(shown)
	}
	if err := readAt(t, storagetest.Connect(t, h), shown); !errors.Is(err, storage.ErrCompacted) {
		t.Errorf("a read at revision %d: %v", shown, err)
	}
}
