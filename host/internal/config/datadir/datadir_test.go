package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func open(t *testing.T, path string) *Dir {
	t.Helper()
	dir, err := Open(t.Context(), Options{Path: path})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dir.Close)
	return dir
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error %v, want %q", err, want)
	}
}

func TestNewDirectoryIsPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	open(t, path)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("%v, %v; want mode 0700", info, err)
	}
}

func TestLockAdmitsOneServer(t *testing.T) {
	path := t.TempDir()
	first := open(t, path)
	_, err := Open(t.Context(), Options{Path: path})
	expectError(t, err, fmt.Sprintf("in use by another bulkhead (pid %d)", os.Getpid()))
	if inUse, err := InUse(path); !inUse || err != nil {
		t.Errorf("InUse = %v, %v while locked", inUse, err)
	}

	bounded := Options{Path: path, LockWait: time.Minute}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Open(cancelled, bounded); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait gave %v", err)
	}

	time.AfterFunc(2*lockRetryInterval, first.Close)
	second, err := Open(t.Context(), bounded)
	if err != nil {
		t.Fatal(err)
	}
	second.Close()
	if inUse, err := InUse(path); inUse || err != nil {
		t.Errorf("InUse = %v, %v after Close", inUse, err)
	}
}

func TestDirectoryKeepsToItsBackend(t *testing.T) {
	path := t.TempDir()
	if err := open(t, path).Bind(Backend{Use: "a"}, false, Cluster{ID: "c"}); err != nil {
		t.Fatal(err)
	}
	expectError(t, Check(path, Backend{Use: "b"}), "holds the data of a, but plugins.storage.use is b")
	const want = `{"format":2,"backend":"a","cluster":{"id":"c"}}` + "\n"
	if content, err := os.ReadFile(filepath.Join(path, markerName)); string(content) != want {
		t.Errorf("the record is %q, %v; want %q", content, err, want)
	}
}

func TestUnreadableMarkersAreRefusedAndKept(t *testing.T) {
	for content, want := range map[string]string{
		`{"format": 3, "backend": {"name": "a"}}`:                "has format 3",
		`{"format": 2, "backend": "a", "cluster": {"id": "\n"}}`: "is damaged",
		`{"format": 1, "back`:                                    "is damaged",
		`{}`:                                                     "is damaged",
	} {
		path := t.TempDir()
		file := filepath.Join(path, markerName)
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Open(t.Context(), Options{Path: path})
		expectError(t, err, want)
		if after, _ := os.ReadFile(file); string(after) != content {
			t.Errorf("the marker became %q", after)
		}
	}
}
