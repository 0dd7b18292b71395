package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

func TestEmbeddedKeepsTheContract(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storage.Store { return mustStart(t, t.TempDir(), config.Defaults()).Service })
}

func TestEmbeddedRestartsQuietlyWithItsData(t *testing.T) {
	const raised = 1000
	var log bytes.Buffer
	env := plugin.Env{DataDir: t.TempDir(), Logger: hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Info})}
	must(t, os.Chmod(env.DataDir, 0o700))
	first, err := start(bounded(t), env, config.Defaults())
	must(t, err)
	written := put(t, first.Service, "k", "v")
	must(t, first.Service.RaiseRevision(bounded(t), raised))
	must(t, first.Stop(bounded(t)))
	if _, err := first.Service.Commit(bounded(t), storage.Write{Key: "late"}); !errors.Is(err, storage.ErrUnavailable) {
		t.Errorf("a commit after the stop: %v", err)
	}

	second, err := start(bounded(t), env, config.Defaults())
	must(t, err)
	item, revision, err := second.Service.Get(bounded(t), "k")
	must(t, errors.Join(err, second.Stop(bounded(t))))
	if string(item.Value) != "v" || item.Revision != written || revision != raised {
		t.Errorf("after a restart: %+v at revision %d", item, revision)
	}
	if log.Len() > 0 {
		t.Errorf("the log is not empty:\n%s", &log)
	}
}

// fillUp creates keys until the store says that it is full, and checks that it told the truth.
func fillUp(t *testing.T, client storage.Store) (stored []storage.Item) {
	t.Helper()
	for i := range 2000 {
		key := fmt.Sprint("filler", i)
		_, err := client.Commit(bounded(t), storage.Write{Key: key, Value: make([]byte, 64<<10)})
		item := get(t, client, key)
		if errors.Is(err, storage.ErrFull) {
			if item.Revision != 0 {
				t.Fatalf("%q was stored, though its commit said: %v", key, err)
			}
			return stored
		}
		if !errors.Is(err, storage.ErrOutcomeUnknown) {
			must(t, err)
		}
		if item.Revision != 0 {
			stored = append(stored, item)
		}
	}
	t.Fatal("the store never filled up")
	return nil
}

func removeAll(t *testing.T, client storage.Store, items []storage.Item) (revision int64) {
	t.Helper()
	for _, item := range items {
		outcome, err := client.Commit(bounded(t), storage.Write{Key: item.Key, IfRevision: item.Revision, Delete: true})
		if revision = outcome.Revision; err != nil || !outcome.Committed {
			t.Fatalf("deleting from a full store: %+v, %v", outcome, err)
		}
	}
	return revision
}

func TestEmbeddedRecoversFromBeingFull(t *testing.T) {
	settings := config.Defaults()
	settings.QuotaBytes = 1 << 20
	client := storagetest.Connect(t, mustStart(t, t.TempDir(), settings).Service)
	must(t, client.Compact(bounded(t), removeAll(t, client, fillUp(t, client))))
	put(t, client, "k", strings.Repeat("x", 64<<10))
}

func TestCompactionLoop(t *testing.T) {
	settings := config.Defaults()
	settings.CompactionInterval = 0
	if loops := mustStart(t, t.TempDir(), settings).Loops; len(loops) != 0 {
		t.Fatalf("compaction is off, but the loops are %+v", loops)
	}

	settings.CompactionInterval = plugin.Duration(time.Nanosecond)
	instance := mustStart(t, t.TempDir(), settings)
	data := instance.Service
	pass := func(wantAnnounced string) {
		t.Helper()
		must(t, instance.Loops[0].Run(bounded(t)))
		if got := string(get(t, data, store.CompactionKey).Value); got != wantAnnounced {
			t.Fatalf("%s holds %q, want %q", store.CompactionKey, got, wantAnnounced)
		}
	}
	wantHistoryFrom := func(revision int64) {
		t.Helper()
		must(t, readAt(t, data, revision))
		if err := readAt(t, data, revision-1); !errors.Is(err, storage.ErrCompacted) {
			t.Fatalf("reading before revision %d: %v", revision, err)
		}
	}

	first := put(t, data, "k", "1")
	pass("")
	must(t, readAt(t, data, 1))
	put(t, data, "k", "2")
	pass(fmt.Sprint(first))
	wantHistoryFrom(first)

	// Another API server takes the next turn, so this one sits it out.
	other := put(t, data, store.CompactionKey, "other")
	pass("other")
	wantHistoryFrom(first)
	put(t, data, "k", "3")
	pass(fmt.Sprint(other))
	wantHistoryFrom(other)
}

func TestEarlyCompactionPassKeepsTheHistory(t *testing.T) {
	instance := mustStart(t, t.TempDir(), config.Defaults())
	put(t, instance.Service, "k", "1")
	for range 3 {
		must(t, instance.Loops[0].Run(bounded(t)))
	}
	must(t, readAt(t, instance.Service, 1))
}

func TestEmbeddedRangeOvertakenByCompaction(t *testing.T) {
	data := mustStart(t, t.TempDir(), config.Defaults()).Service
	for i := range 130 { // more than a page
		put(t, data, fmt.Sprint(i), "")
	}
	err := data.Range(bounded(t), storage.RangeRequest{}, func(storage.Page) error {
		return data.Compact(bounded(t), put(t, data, "k", "v"))
	})
	if !errors.Is(err, storage.ErrCompacted) {
		t.Fatal(err)
	}
}
