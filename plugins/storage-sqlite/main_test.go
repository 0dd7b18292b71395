package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/plugins/storage-sqlite/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

func mustStart(t *testing.T, dir string) (instance plugin.Instance[storage.Store], stop func()) {
	t.Helper()
	env := sqltest.Env(t)
	env.DataDir = dir
	instance, err := start(t.Context(), env, config.Defaults())
	sqltest.Must(t, err)
	stop = sync.OnceFunc(func() { sqltest.Must(t, instance.Stop(context.Background())) })
	t.Cleanup(stop)
	return instance, stop
}

func openDatabase(t *testing.T, dir string) *database {
	t.Helper()
	d, err := open(t.Context(), filepath.Join(dir, fileName), 0)
	sqltest.Must(t, err)
	t.Cleanup(func() { sqltest.Must(t, d.close()) })
	return d
}

func serve(t *testing.T, d sqlstore.Database) *sqlstore.Store {
	t.Helper()
	store, err := sqlstore.Open(t.Context(), d, time.Hour, sqltest.Env(t))
	sqltest.Must(t, err)
	t.Cleanup(store.Close)
	return store
}

func stat(t *testing.T, dir, name string) os.FileInfo {
	t.Helper()
	info, err := os.Stat(filepath.Join(dir, name))
	sqltest.Must(t, err)
	return info
}

func TestConformance(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storage.Store {
		instance, _ := mustStart(t, t.TempDir())
		return instance.Service
	})
}

func TestShared(t *testing.T) {
	sqltest.Run(t, func(t *testing.T) sqlstore.Database { return openDatabase(t, t.TempDir()) })
}

func TestFileAndLogLevelOff_Slow(t *testing.T) {
	dir := t.TempDir()
	d := openDatabase(t, dir)
	sqltest.LevelsOff(t, serve(t, d), d, func(round int) {
		file, log := stat(t, dir, fileName).Size(), stat(t, dir, fileName+"-wal").Size()
		if file > 4*sqltest.RoundBytes || log > walLimit+sqltest.RoundBytes {
			t.Fatalf("after round %d, of %d bytes each, the file has %d bytes and the log %d",
				round, sqltest.RoundBytes, file, log)
		}
	})
}

// With SQLite's own checkpoints off, the log stands as it would under reads that always overlap.
func TestLogIsEmptiedByForce_Slow(t *testing.T) {
	dir := t.TempDir()
	d := openDatabase(t, dir)
	sqltest.Must(t, d.writer.run(sqlstore.Exec("PRAGMA wal_autocheckpoint = 0")))
	store, write := serve(t, d), storage.Write{Key: "k", Value: make([]byte, 1<<20)}
	for range 2 * walLimit >> 20 {
		outcome, err := store.Commit(t.Context(), write)
		sqltest.Must(t, err)
		write.IfRevision = outcome.Revision
		if size := stat(t, dir, fileName+"-wal").Size(); size > walLimit {
			t.Fatalf("the log has %d bytes", size)
		}
	}
}

func TestReopen(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a b?c#d%20")
	sqltest.Must(t, os.Mkdir(dir, 0o700))
	first, stop := mustStart(t, dir)
	outcome, err := first.Service.Commit(t.Context(), storage.Write{Key: "k", Value: []byte("v"), TTL: time.Hour})
	sqltest.Must(t, err)
	for _, name := range []string{fileName, fileName + "-wal"} {
		if mode := stat(t, dir, name).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %o", name, mode)
		}
	}
	stop()
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("a stop left %v, want the file and the note of its history", entries)
	}

	second, _ := mustStart(t, dir)
	left, err := second.Service.TimeToLive(t.Context(), "k")
	if err != nil || left < 50*time.Minute || second.StoreID != first.StoreID {
		t.Errorf("reopened: %s to live, error %v, ID %q after %q", left, err, second.StoreID, first.StoreID)
	}
	watcher, err := second.Service.Watch(t.Context(), storage.WatchRequest{After: 1})
	sqltest.Must(t, err)
	batch, err := watcher.Next()
	if err != nil || len(batch.Events) != 1 || batch.Events[0].Revision != outcome.Revision {
		t.Errorf("the history after reopening: %+v, %v", batch, err)
	}
}

func TestCommitsAreSynced(t *testing.T) {
	var mode string
	var level int64
	sqltest.Must(t, openDatabase(t, t.TempDir()).writer.run(sqlstore.Exec("PRAGMA journal_mode").Into(&mode),
		sqlstore.Exec("PRAGMA synchronous").Into(&level)))
	if mode != "wal" || level != 2 {
		t.Errorf("the journal mode is %s and synchronous %d, want wal and 2 (FULL)", mode, level)
	}
}

func TestFullDisk(t *testing.T) {
	d := openDatabase(t, t.TempDir())
	sqltest.Must(t, d.writer.run(sqlstore.Exec("PRAGMA max_page_count = 64")))
	store := serve(t, d)
	_, err := store.Commit(t.Context(), storage.Write{Key: "k", Value: make([]byte, 1<<20)})
	if !errors.Is(err, storage.ErrFull) {
		t.Fatalf("a write with no room: %v", err)
	}
	if revision := sqltest.Create(t, store, "k"); revision != 2 {
		t.Errorf("the next write got revision %d", revision)
	}
	sqltest.DeletesPassPuts(t, store, make([]byte, 512<<10))
}

func TestForeignFiles(t *testing.T) {
	text, foreign := t.TempDir(), t.TempDir()
	sqltest.Must(t, os.WriteFile(filepath.Join(text, fileName), []byte(strings.Repeat("some notes\n", 100)), 0o600))
	sqltest.Execute(t, openDatabase(t, foreign), "DROP TABLE bulkhead_meta")
	for dir, want := range map[string]string{text: "not a database", foreign: "another program's database"} {
		_, err := start(t.Context(), plugin.Env{DataDir: dir}, config.Defaults())
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("got error %v, want one with the path and %q", err, want)
		}
	}
}
