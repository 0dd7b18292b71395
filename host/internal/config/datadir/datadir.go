// Package datadir owns the data directory: its lock, its format marker and its layout.
package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

// Dir is a data directory that this process has locked.
type Dir struct {
	path string
	lock *os.File
}

// Options says which directory to open, and for what.
type Options struct {
	Path string
	// Repair lets a directory with a damaged record be opened, for Bind to replace that.
	Repair bool
	// LockWait is how long to wait for a server that is still stopping.
	LockWait time.Duration
}

// Open makes the directory if need be, locks it and checks its marker.
func Open(ctx context.Context, options Options) (*Dir, error) {
	if err := atomicfile.MkdirAll(options.Path, 0o700); err != nil {
		return nil, fmt.Errorf("making the data directory: %w", err)
	}
	lock, err := acquire(ctx, options.Path, options.LockWait)
	if err != nil {
		return nil, err
	}
	dir := &Dir{path: options.Path, lock: lock}
	_, err = Read(options.Path)
	if options.Repair && errors.Is(err, ErrDamaged) {
		err = nil
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// Close gives up the lock. The lock file stays: removing it would let two processes lock two files.
func (d *Dir) Close() {
	_ = d.lock.Close()
}

// Path is where the directory is.
func (d *Dir) Path() string { return d.path }

// Owner returns the user and group that serve the data directory at path: a volume may be root's and served
// by another user, or the other way round. Only a server makes the pki folder. Failing that it goes by the
// lock, the directory, or the nearest folder above one that is yet to be made.
func Owner(path string) (uid, gid int) {
	if _, err := os.Stat(PKI(path)); err == nil {
		return nearestOwner(PKI(path))
	}
	return nearestOwner(filepath.Join(path, lockName))
}

func nearestOwner(path string) (uid, gid int) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil {
			owner := info.Sys().(*syscall.Stat_t)
			return int(owner.Uid), int(owner.Gid)
		}
	}
	return 0, 0
}

// HasFiles reports whether a plugin keeps any data in its folder of the data directory at path.
func HasFiles(path, use string) bool {
	entries, err := os.ReadDir(PluginFolder(path, use))
	if err != nil {
		return !errors.Is(err, os.ErrNotExist)
	}
	// An empty file system has lost+found, and a plugin's notes of the history that it has shown are no data.
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return entry.Name() != "lost+found" && !strings.HasPrefix(entry.Name(), "history-")
	})
}

// Kubeconfig is the path of the administrator's kubeconfig in the data directory at path.
func Kubeconfig(path string) string { return filepath.Join(path, "admin.kubeconfig") }

// ServingCA is the path of the bundle that verifies the serving certificate.
func ServingCA(path string) string { return filepath.Join(path, "serving-ca.crt") }

// PKI is the path of the folder of keys and certificates in the data directory at path.
func PKI(path string) string { return filepath.Join(path, "pki") }

// PluginFolder is the path of a plugin's own folder in the data directory at path. It is named
// after the program and not its role, so that no backend ever opens another's files.
func PluginFolder(path, use string) string { return filepath.Join(path, "plugins", use) }
