package filewatch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachSettledContentIsAppliedAndReportedOnce(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		// This is the layout of a mounted ConfigMap, and how the kubelet changes it.
		path := filepath.Join(dir, "file")
		must(t, os.Symlink("..data/file", path))
		mount := func(content string) {
			must(t, os.Mkdir(filepath.Join(dir, content), 0o700))
			must(t, os.WriteFile(filepath.Join(dir, content, "file"), []byte(content), 0o600))
			must(t, os.Symlink(content, filepath.Join(dir, "next")))
			must(t, os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, "..data")))
		}
		write := func(content string) { must(t, os.WriteFile(path, []byte(content), 0o600)) }
		mount("first")
		file := New(path)
		write("early")

		var (
			mu      sync.Mutex
			refused = "bad"
			reports []string
		)
		go file.Follow(t.Context(), func(content []byte) error {
			mu.Lock()
			defer mu.Unlock()
			if string(content) == refused {
				return errors.New("refused")
			}
			return nil
		}, func(content []byte, err error) {
			mu.Lock()
			defer mu.Unlock()
			reports = append(reports, fmt.Sprintf("%s %t", content, err == nil))
		})
		time.Sleep(interval / 2)
		expect := func(within time.Duration, inForce bool, want ...string) {
			t.Helper()
			time.Sleep(within)
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(reports, want) || inForce != (file.Err() == nil) {
				t.Errorf("got %q and %v, want %q", reports, file.Err(), want)
			}
			reports = nil
		}

		expect(2*interval, true, "early true")
		mount("swapped")
		expect(2*interval, true, "swapped true")
		write("ha")
		expect(interval, true)
		write("half")
		expect(2*interval, true, "half true")
		write("half")
		expect(2*retryInterval, true)
		must(t, os.Remove(filepath.Join(dir, "..data")))
		expect(3*retryInterval, false, " false")
		mount("bad")
		expect(3*retryInterval, false, "bad false")
		mu.Lock()
		refused = ""
		mu.Unlock()
		expect(retryInterval, true, "bad true")
	})
}

func TestAPipeIsNeitherReadNorFollowed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	file := New(path)
	file.Follow(t.Context(), nil, nil)
	must(t, file.Err())
}
