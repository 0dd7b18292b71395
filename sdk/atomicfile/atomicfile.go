// Package atomicfile replaces files so that a crash or a power cut leaves the old content or all of the new.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write replaces the file at path. It gets exactly that mode, whatever the umask and the old file's.
func Write(path string, content []byte, mode fs.FileMode) error {
	return WriteFunc(path, mode, func(file *os.File) error {
		_, err := file.Write(content)
		return err
	})
}

// WriteFunc is Write for content that fill produces. fill may read the file back, and must not close
// it. If it fails, path is left as it was.
func WriteFunc(path string, mode fs.FileMode, fill func(*os.File) error) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	pending, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(folder.Name()), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	err = fill(pending.File)
	if err == nil {
		err = pending.CloseAtomicallyReplace()
	}
	if err != nil {
		return errors.Join(err, pending.Cleanup())
	}
	return folder.Sync() // A rename lasts only once its folder is on disk.
}
