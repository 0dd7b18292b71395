package e2e

import (
	"fmt"
	"strconv"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const megabyte = 1_000_000

func numbered(i int) string { return fmt.Sprintf("n%03d", i) }

func rawClient(t *testing.T, etcd *harness.Etcd) *clientv3.Client {
	raw, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}})
	check(t, err)
	t.Cleanup(func() { _ = raw.Close() })
	return raw
}

// client-go's watcher never reconnects, so every event here comes over the watch's one connection.
func TestStalledClientDelaysNoOtherAndMissesNothing_Slow(t *testing.T) {
	t.Parallel()
	const count = 60
	// The window takes a third, so the stalled client needs storage's history as well.
	s := startCached(t, "plugins.cacher.config.windowBytes=20000000")
	stalled, prompt := s.watch(metav1.ListOptions{}), s.watch(metav1.ListOptions{})
	for i := range count {
		s.create(numbered(i), megabyte)
		wantEvent(t, prompt, watch.Added, numbered(i))
	}
	if sent := s.sum("apiserver_watch_events_total", `resource="configmaps"`); sent > count+count/2 {
		t.Fatalf("%v events were sent, so the client never stalled the server", sent)
	}
	s.create("last", 1)
	for i := range count {
		wantEvent(t, stalled, watch.Added, numbered(i))
	}
	wantEvent(t, stalled, watch.Added, "last")
}

// The objects outweigh all buffers on their way, so each kill finds a stream half sent.
func TestKillsDuringInitialEventsAndInsideARevision_Slow(t *testing.T) {
	t.Parallel()
	const count, size = 100, 300_000
	etcd := harness.StartEtcd(t)
	s := startCached(t, onEtcd(etcd))
	for i := range count {
		s.create(numbered(i), size)
	}
	readThroughKills := func(watcher watch.Interface, kind watch.EventType) {
		for i := range count {
			wantEvent(t, watcher, kind, numbered(i))
			// The first kill sends the stream to storage, where the second finds it.
			if victim := map[int]string{1: "cacher", 45: "storage-etcd", 70: "cacher"}[i]; victim != "" {
				kill(t, s.pluginPID(victim))
			}
		}
	}
	initial := s.watch(metav1.ListOptions{SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, AllowWatchBookmarks: true})
	readThroughKills(initial, watch.Added)
	wantEvent(t, initial, watch.Bookmark, "")
	s.awaitCacher()

	deleted, err := rawClient(t, etcd).Delete(s.ctx, "/registry/configmaps/"+namespace+"/", clientv3.WithPrefix())
	check(t, err)
	// The revision is on its way through the plugins now.
	kill(t, s.pluginPID("cacher"))
	kill(t, s.pluginPID("storage-etcd"))
	replayed := s.watch(metav1.ListOptions{ResourceVersion: strconv.FormatInt(deleted.Header.Revision-1, 10)})
	readThroughKills(initial, watch.Deleted)
	for i := range count {
		wantEvent(t, replayed, watch.Deleted, numbered(i))
	}
	s.create("last", 1)
	wantEvent(t, initial, watch.Added, "last")
	wantEvent(t, replayed, watch.Added, "last")
}

func TestRestartRefillsOnceAndOnlyCompactionExpires_Slow(t *testing.T) {
	t.Parallel()
	const count, compacted = 30, 10
	etcd := harness.StartEtcd(t)
	s := startCached(t, onEtcd(etcd))
	versions := make([]string, count)
	for i := range versions {
		versions[i] = s.create(numbered(i), 1)
	}
	revision, err := strconv.ParseInt(versions[compacted], 10, 64)
	check(t, err)
	_, err = rawClient(t, etcd).Compact(s.ctx, revision)
	check(t, err)
	kill(t, s.pluginPID("cacher"))
	s.awaitCacher()

	// The newest comes first, so that each later watcher needs more history than those before it.
	for from := count - 2; from >= compacted; from-- {
		watcher := s.watch(metav1.ListOptions{ResourceVersion: versions[from]})
		for i := from + 1; i < count; i++ {
			wantEvent(t, watcher, watch.Added, numbered(i))
		}
	}
	refills, window := s.sum("bulkhead_cacher_window_refills_total", `resource="configmaps"`), s.sum("bulkhead_cacher_window_events", `resource="configmaps"`)
	if refills != 1 || window != count-compacted-1 {
		t.Errorf("%v refills brought %v events, want one that brought %d", refills, window, count-compacted-1)
	}
	event := <-s.watch(metav1.ListOptions{ResourceVersion: versions[compacted-1]}).ResultChan()
	if event.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Errorf("a watch from before the compaction got %+v, want 410", event)
	}
}
