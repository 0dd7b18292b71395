package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

// Save puts what write produces at path, with mode 0600, once it has been read back and found
// whole. Wherever it fails or is killed, path holds what it held before.
func Save(ctx context.Context, path string, write func(io.Writer) error) (*Backup, error) {
	if err := checkReplaceable(path); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return nil, fmt.Errorf("the backup's folder: %w", err)
	}
	var saved *Backup
	err := atomicfile.WriteFunc(path, 0o600, func(file *os.File) (err error) {
		if err := write(file); err != nil {
			return err
		}
		if saved, err = Verify(ctx, file); err != nil {
			return fmt.Errorf("reading the new backup back: %w", err)
		}
		return nil
	})
	return saved, err
}

// checkReplaceable keeps a mistyped name from costing a config file or a database.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; name the file to write", path)
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if start := (&reader{input: file}).bytes(len(magic)); string(start) != magic {
		return fmt.Errorf("%s exists and is not a backup; remove it, or choose another name", path)
	}
	return nil
}
