// Package datadir owns the data directory: its lock, its format marker and its layout.
package datadir

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// Dir is a data directory that this process has locked.
type Dir struct {
	path string
	lock *os.File
}

// Options says which directory to open, and for what.
type Options struct {
	Path string
	// Backend is the storage plugin about to be used. A directory that records another is refused,
	// unless this is empty.
	Backend string
	// LockWait is how long to wait for a server that is still stopping.
	LockWait time.Duration
}

// Open makes the directory if need be, locks it and checks its marker.
func Open(ctx context.Context, options Options) (*Dir, error) {
	if err := os.MkdirAll(options.Path, 0o700); err != nil {
		return nil, fmt.Errorf("making the data directory: %w", err)
	}
	lock, err := acquire(ctx, options.Path, options.LockWait)
	if err != nil {
		return nil, err
	}
	dir := &Dir{path: options.Path, lock: lock}
	if options.Backend == "" {
		_, err = Read(options.Path)
	} else {
		err = Check(options.Path, Backend{Use: options.Backend})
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

// Kubeconfig is the path of the administrator's kubeconfig in the data directory at path.
func Kubeconfig(path string) string { return filepath.Join(path, "admin.kubeconfig") }

// ServingCA is the path of the bundle that verifies the serving certificate.
func ServingCA(path string) string { return filepath.Join(path, "serving-ca.crt") }

// PKI is the path of the folder of keys and certificates in the data directory at path.
func PKI(path string) string { return filepath.Join(path, "pki") }

// PluginFolder is the path of a plugin's own folder in the data directory at path. It is named
// after the program and not its role, so that no backend ever opens another's files.
func PluginFolder(path, use string) string { return filepath.Join(path, "plugins", use) }
