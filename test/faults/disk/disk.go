// Package disk is a file system whose power can be cut. It lives in the test's memory, behind FUSE.
//
// It keeps only what POSIX promises. A file's content lasts once the file has been synced, and a
// creation, rename or removal once its folder has. A real ext4 is kinder, since any sync commits its
// whole journal, and so would hide a folder that was not synced.
package disk

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

const (
	// syncTime lets a cut come between a sync's call and its effect.
	syncTime = time.Millisecond
	// releaseTimeout bounds the wait for killed processes to let go of their files.
	releaseTimeout = 30 * time.Second
)

// Disk is a mounted file system. Its methods are for one goroutine.
type Disk struct {
	// Dir is where it is mounted.
	Dir    string
	server *fuse.Server

	// reading is held for the time that a slow read takes.
	reading  sync.Mutex
	byteTime atomic.Int64

	mu       sync.Mutex
	root     *node
	ignored  func(path string) bool
	recorded []Image
	// shapes holds those of the recorded images. It is nil unless they are being recorded.
	shapes       map[string]bool
	syncsPerFile int
}

// Mount returns an empty disk that lasts until the test ends. TestMain must have called Isolate.
// Where no disk can be had the test is skipped, except as root in CI on a kernel that offers FUSE.
func Mount(t testing.TB) *Disk {
	t.Helper()
	d := &Disk{Dir: t.TempDir()}
	err := errNotIsolated
	if err == nil {
		err = d.mount(nil)
	}
	if err != nil {
		report := t.Skipf
		if _, absent := os.Stat("/dev/fuse"); absent == nil && os.Getenv("CI") == "true" && os.Geteuid() == 0 {
			report = t.Fatalf
		}
		report("cutting the power needs root on Linux, with mount namespaces and /dev/fuse: %v", err)
	}
	t.Cleanup(func() {
		if err := d.unmount(); err != nil {
			t.Error(err)
		}
	})
	return d
}

func (d *Disk) mount(image Image) (err error) {
	root := &node{disk: d, mode: 0o755}
	d.mu.Lock()
	d.root, d.ignored = root, nil
	d.mu.Unlock()
	cached := time.Hour // Every change comes through the kernel.
	d.server, err = fs.Mount(d.Dir, root, &fs.Options{
		MountOptions: fuse.MountOptions{Name: "powercut", DirectMountStrict: true, DisableXAttrs: true},
		EntryTimeout: &cached, AttrTimeout: &cached,
		OnAdd: image.onto(root),
	})
	return err
}

func (d *Disk) unmount() (err error) {
	for deadline := time.Now().Add(releaseTimeout); d.server != nil; {
		if err = d.server.Unmount(); err == nil { // It pauses between tries of its own.
			d.server = nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("a process still uses %s: %w", d.Dir, err)
		}
	}
	return nil
}

// Cut discards what was not synced. Every process that used the disk must have been killed, which
// syncs nothing, and so stands for the moment at which the power failed.
func (d *Disk) Cut(loss Loss) error {
	if err := d.unmount(); err != nil {
		return err
	}
	return d.mount(d.Image(loss))
}

// Load replaces all that the disk holds. No process may be using it.
func (d *Disk) Load(image Image) error {
	if err := d.unmount(); err != nil {
		return err
	}
	return d.mount(image)
}

// Image returns what a cut would leave now.
func (d *Disk) Image(loss Loss) Image {
	d.mu.Lock()
	defer d.mu.Unlock()
	return imageOf(d.root, loss)
}

// IgnoreSyncs makes the syncs of some files and folders do nothing until the next cut, as if the
// program had been built without them. Paths are relative to Dir.
func (d *Disk) IgnoreSyncs(ignored func(path string) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ignored = ignored
}

// SlowReads makes each byte that is not in the kernel's cache take so long to read. A cut empties that cache.
func (d *Disk) SlowReads(perByte time.Duration) { d.byteTime.Store(int64(perByte)) }

func (d *Disk) awaitRead(bytes int) {
	d.reading.Lock()
	defer d.reading.Unlock()
	time.Sleep(time.Duration(d.byteTime.Load() * int64(bytes)))
}

// Record notes what a cut would leave just before and after each sync, until the result is called.
// Only so many of each file's first syncs make an image that counts as different.
func (d *Disk) Record(syncsPerFile int) (stop func() []Image) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recorded, d.shapes, d.syncsPerFile = nil, map[string]bool{}, syncsPerFile
	return func() []Image {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.shapes = nil
		return d.recorded
	}
}

func (d *Disk) record() {
	if d.shapes == nil {
		return
	}
	for _, loss := range Losses {
		image := imageOf(d.root, loss)
		if shape := image.shape(d.syncsPerFile); !d.shapes[shape] {
			d.shapes[shape] = true
			d.recorded = append(d.recorded, image)
		}
	}
}

// errNotIsolated is nil once mounts are this process's own affair.
var errNotIsolated = errors.New("TestMain has not called disk.Isolate")
