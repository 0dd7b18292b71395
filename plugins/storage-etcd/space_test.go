package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

const smallQuota = 8 << 20

func smallEmbedded() config.Config {
	settings := config.Defaults()
	settings.QuotaBytes = smallQuota
	return settings
}

func TestEmbeddedShrinks(t *testing.T) {
	storagetest.RunSpace(t, mustStart(t, t.TempDir(), config.Defaults()).Service)
}

func TestEmbeddedKeepsAReserve(t *testing.T) {
	storagetest.RunFull(t, mustStart(t, t.TempDir(), smallEmbedded()).Service)
}

func TestExternalShrinks(t *testing.T) {
	storagetest.RunSpace(t, mustStart(t, "", startCluster(t, 0).settings).Service)
}

func TestExternalKeepsAReserveBelowTheAlarm(t *testing.T) {
	storagetest.RunFull(t, mustStart(t, "", startCluster(t, 4*smallQuota).settings).Service)
}

func TestABurstOfPutsLeavesTheReserve(t *testing.T) {
	data := mustStart(t, t.TempDir(), smallEmbedded()).Service
	value := make([]byte, 1<<20)
	var writing sync.WaitGroup
	for i := range 32 {
		writing.Go(func() { _, _ = data.Commit(bounded(t), storage.Write{Key: strconv.Itoa(i), Value: value}) })
	}
	writing.Wait()
	must(t, data.Compact(bounded(t), 1))
	_, err := data.Commit(bounded(t), storage.Write{Key: "mark", Value: value, UseReserve: true})
	must(t, err)
}

func TestCompactionLiftsTheAlarmOnceThereIsRoom(t *testing.T) {
	cluster := startCluster(t, 2<<20)
	// This user's puts are left to etcd, as those of a kube-apiserver are.
	careless := cluster.settings
	careless.Username, careless.CompactionInterval = "limited", 0
	stored := fillUp(t, storagetest.Connect(t, mustStart(t, "", careless).Service))
	// The alarm goes by the file, of which much may be free. This makes the data itself too large.
	ballast := cluster.Server.KV().Put([]byte("ballast"), make([]byte, 1<<20), 0)
	stored = append(stored, storage.Item{Key: "ballast", Revision: ballast})
	cluster.settings.CompactionInterval = 1
	instance := mustStart(t, "", cluster.settings)
	data, compact := instance.Service, instance.Loops[0].Run

	must(t, errors.Join(compact(bounded(t)), compact(bounded(t))))
	for _, write := range []storage.Write{
		{Key: stored[0].Key, IfRevision: stored[0].Revision, UseReserve: true}, {Key: "expiring", TTL: time.Hour},
	} {
		if _, err := data.Commit(bounded(t), write); !errors.Is(err, storage.ErrFull) {
			t.Errorf("writing %q to a full store: %v", write.Key, err)
		}
	}
	if len(cluster.Server.Alarms()) == 0 {
		t.Fatal("there is no alarm, though nothing was deleted")
	}
	removeAll(t, data, stored)
	must(t, errors.Join(compact(bounded(t)), compact(bounded(t))))
	put(t, data, "k", strings.Repeat("x", 64<<10))
}

func logSegments(t *testing.T, dir string) []string {
	segments, err := filepath.Glob(filepath.Join(dir, "member/wal/*.wal"))
	must(t, err)
	return segments
}

func TestTheEmbeddedLogIsBoundedInBytes(t *testing.T) {
	h := newHost(t, config.Defaults())
	value := strings.Repeat("x", storage.MaxValueBytes)
	var last int64
	for range 20 {
		last = put(t, h, "k", value)
		if segments := logSegments(t, h.env.DataDir); len(segments) > 2 {
			t.Fatalf("the log is %v", segments)
		}
	}
	h.restart()
	if got := get(t, h, "k").Revision; got != last {
		t.Errorf("after a restart the key is at revision %d, want %d", got, last)
	}
}

func TestAStartNamesThePartOfEtcdThatIsMissing(t *testing.T) {
	h := newHost(t, config.Defaults())
	put(t, h, "k", "early")
	h.stop()
	early := copyOf(t, filepath.Join(h.env.DataDir, "member/wal"))
	h.restart()
	for i := range 10 {
		put(t, h, "k", strconv.Itoa(i))
	}
	h.stop()
	for want, damage := range map[string]func(member string){
		"log is missing": func(member string) { must(t, os.RemoveAll(member+"/wal")) },
		"db is missing":  func(member string) { must(t, os.Remove(member+"/snap/db")) },
		"end of its log": func(member string) { putBack(t, early, member+"/wal") },
	} {
		dir := copyOf(t, h.env.DataDir)
		damage(filepath.Join(dir, "member"))
		for range 2 {
			instance, err := start(bounded(t), hosted(dir), config.Defaults())
			if err == nil {
				err = instance.Stop(bounded(t))
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("want %q: %v", want, err)
			}
		}
	}
}
