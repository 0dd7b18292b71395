package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

// released unpacks a file that the first release wrote, in schema 1. At revisions 2 to 5 it made the keys kept,
// changed, expiring and deleted, and then it changed the one and deleted the other. The file "history" was
// compacted to revision 4, and "compacted" to 7, so that its newest revision has no row.
func released(t *testing.T, name string) (dir string, content []byte) {
	packed, err := os.ReadFile(filepath.Join("testdata", "released-"+name+".db.gz"))
	sqltest.Must(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	sqltest.Must(t, err)
	content, err = io.ReadAll(reader)
	sqltest.Must(t, err)
	dir = t.TempDir()
	sqltest.Must(t, os.WriteFile(filepath.Join(dir, fileName), content, 0o600))
	return dir, content
}

func wantItems(t *testing.T, store storage.Store, revision int64, want string) {
	t.Helper()
	var got string
	sqltest.Must(t, store.Range(t.Context(), storage.RangeRequest{Revision: revision}, func(page storage.Page) error {
		for _, item := range page.Items {
			got += fmt.Sprintf("%s@%d ", item.Value, item.Revision)
		}
		return nil
	}))
	if got != want {
		t.Errorf("at revision %d the items are %q, want %q", revision, got, want)
	}
}

func TestReleasedFilesAreUpgradedByTheFirstWrite(t *testing.T) {
	for _, name := range []string{"history", "compacted"} {
		dir, content := released(t, name)
		instance, stop := mustStart(t, dir)
		wantItems(t, instance.Service, 0, "second@6 expiring@4 kept@2 ")
		stop()
		if now, err := os.ReadFile(filepath.Join(dir, fileName)); err != nil || !bytes.Equal(now, content) {
			t.Errorf("%s: reading changed the file (%v)", name, err)
		}

		instance, stop = mustStart(t, dir)
		store := instance.Service
		if revision := sqltest.Create(t, store, "deleted"); revision != 8 {
			t.Errorf("%s: the first write got revision %d", name, revision)
		}
		if name == "history" {
			wantItems(t, store, 5, "first@3 deleted@5 expiring@4 kept@2 ")
		}
		sqltest.Must(t, store.Compact(t.Context(), 8))
		wantItems(t, store, 0, "second@6 deleted@8 expiring@4 kept@2 ")
		if left, err := store.TimeToLive(t.Context(), "expiring"); err != nil || left < time.Hour {
			t.Errorf("%s: a key has %s to live (%v)", name, left, err)
		}
		stop()
		d := openDatabase(t, dir)
		if rows := sqltest.Number(t, d, "SELECT count(*) FROM bulkhead_log"); rows != 4 {
			t.Errorf("%s: the compacted log has %d rows", name, rows)
		}
	}
}

func TestAReleasedFileIsPutBack(t *testing.T) {
	dir, content := released(t, "compacted")
	instance, stop := mustStart(t, dir)
	shown := sqltest.Create(t, instance.Service, "lost")
	stop()
	sqltest.Must(t, os.WriteFile(filepath.Join(dir, fileName), content, 0o600))
	instance, _ = mustStart(t, dir)
	sqltest.WantRecovered(t, instance.Service, shown)
}

func TestAReleasedFileShrinks(t *testing.T) {
	dir, _ := released(t, "history")
	instance, _ := mustStart(t, dir)
	_, err := instance.Service.Commit(t.Context(), storage.Write{Key: "kept", IfRevision: 2, Delete: true})
	sqltest.Must(t, err)
	storagetest.RunSpace(t, instance.Service)
}
