package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func TestAnOlderCopyOfTheFileIsPutBack(t *testing.T) {
	dir := t.TempDir()
	path, older := filepath.Join(dir, fileName), filepath.Join(t.TempDir(), "older")
	instance, stop := mustStart(t, dir)
	sqltest.Create(t, instance.Service, "kept")
	stop()
	content, err := os.ReadFile(path)
	sqltest.Must(t, err)

	// While the plugin is stopped.
	instance, stop = mustStart(t, dir)
	shown := sqltest.Create(t, instance.Service, "lost")
	stop()
	sqltest.Must(t, os.WriteFile(path, content, 0o600))
	instance, stop = mustStart(t, dir)
	sqltest.WantRecovered(t, instance.Service, shown)

	// While it runs, and has a log that belongs to the newer file.
	shown = sqltest.Create(t, instance.Service, "lost")
	watcher := sqltest.Follow(t, instance.Service, shown)
	sqltest.Must(t, errors.Join(os.WriteFile(older, content, 0o600), os.Rename(older, path)))
	written := sqltest.Create(t, instance.Service, "written")
	sqltest.WantTold(t, watcher)
	sqltest.WantRecovered(t, instance.Service, shown)
	stop()

	instance, _ = mustStart(t, dir)
	if sqltest.Get(t, instance.Service, "written").Revision != written ||
		sqltest.Get(t, instance.Service, "kept").Revision == 0 {
		t.Error("the file lacks an item of the copy, or one that was written after it was put back")
	}
}

func TestAFileThatIsMovedAwayTakesNoWrites(t *testing.T) {
	dir := t.TempDir()
	path, away := filepath.Join(dir, fileName), filepath.Join(dir, "away")
	instance, _ := mustStart(t, dir)
	created := sqltest.Create(t, instance.Service, "k")
	sqltest.Must(t, os.Rename(path, away))
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if outcome, err := instance.Service.Commit(ctx, storage.Write{Key: "refused"}); err == nil {
		t.Errorf("a write with no file: %+v", outcome)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("an empty file was made")
	}
	sqltest.Must(t, os.Rename(away, path))
	if got := sqltest.Get(t, instance.Service, "k"); got.Revision != created {
		t.Errorf("with the file back, the item is %+v", got)
	}
}
