package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// MkdirAll is os.MkdirAll for a folder that must outlast a power cut. Syncing a file keeps neither
// its name nor those of the folders above it.
//
// A folder that is there is synced too, since whoever made it may have been killed before doing so.
func MkdirAll(path string, mode fs.FileMode) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	for ; couldBeOurs(path); path = filepath.Dir(path) {
		if err := SyncDir(filepath.Dir(path)); err != nil {
			return err
		}
	}
	return nil
}

// couldBeOurs is false for the root of a file system, and for a folder in one that this user can't write to.
func couldBeOurs(path string) bool {
	var own, above syscall.Stat_t
	parent := filepath.Dir(path)
	return parent != path && syscall.Stat(path, &own) == nil && syscall.Stat(parent, &above) == nil &&
		own.Dev == above.Dev && syscall.Access(parent, readAndWrite) == nil
}

// readAndWrite is R_OK|W_OK, which package syscall does not name.
const readAndWrite = 0o6

// SyncDir makes the creations, renames and removals in a folder outlast a power cut.
func SyncDir(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	err = folder.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // Some file systems have no such call for folders.
	}
	return errors.Join(err, folder.Close())
}
