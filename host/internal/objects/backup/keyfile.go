package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
)

// KeyFile is where the key of the backup at path goes.
func KeyFile(path string) string { return path + ".key" }

// CheckKeyFile fails if SaveKey would find something else at path, or no folder.
func CheckKeyFile(path string) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("the key's folder: %w", err)
	}
	_, err := keysAt(path)
	return err
}

func keysAt(path string) ([]keyring.Key, error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file; name another place for the key with --key-file", path)
	case info.Size() == 0:
		return nil, nil
	}
	keys, err := keyring.ReadKeyFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; remove it, or name another place for the key with --key-file", err)
	}
	return keys, nil
}

// SaveKey durably adds key to the file at path. It takes none out, since the backup that is about to be
// replaced needs its own until then, and a renamed one needs it for good. prepare is given the new file.
func SaveKey(path string, key keyring.Key, prepare func(*os.File) error) error {
	// Two backups at once must not each write a file that lacks the other's key.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		defer func() { _ = folder.Close() }()
		_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) // Some file systems can't.
	}
	keys, err := keysAt(path)
	if err != nil || slices.ContainsFunc(keys, func(kept keyring.Key) bool { return kept.ID == key.ID }) {
		return err
	}
	return replace(path, func(file *os.File) error {
		if err := prepare(file); err != nil {
			return err
		}
		_, err := file.Write(keyring.EncodeKeyFile(append([]keyring.Key{key}, keys...)))
		return err
	})
}
