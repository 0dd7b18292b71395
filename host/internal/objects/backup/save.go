package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Save puts what write produces at path, with mode 0600, once it has been read back and found
// whole. Wherever it fails or is killed, path holds what it held before. It never replaces a
// backup of another cluster. keepKey is called last before the backup takes its place.
func Save(ctx context.Context, path string, write func(*os.File) error, keepKey func(*Backup) error) (*Backup, error) {
	if err := checkReplaceable(path); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return nil, fmt.Errorf("the backup's folder: %w", err)
	}
	removePartials(ctx, filepath.Dir(path))
	var saved *Backup
	err := replace(path, func(file *os.File) (err error) {
		if err := write(file); err != nil {
			return err
		}
		if saved, err = Verify(ctx, file); err != nil {
			return fmt.Errorf("reading the new backup back: %w", err)
		}
		if err := checkSameCluster(ctx, path, saved.Cluster.ID); err != nil {
			return err
		}
		return keepKey(saved)
	})
	return saved, err
}

// checkSameCluster comes last, since only the new file says for sure which cluster it is of.
func checkSameCluster(ctx context.Context, path, id string) error {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	header, err := readHeader(file)
	switch {
	case errors.Is(err, errNotBackup), errors.Is(err, errTruncated):
		return nil // checkReplaceable has passed it, so it holds no key.
	case err != nil:
		return fmt.Errorf("%s may be of another cluster: %w; remove it, or choose another name", path, err)
	}
	existing := header.Cluster.ID
	if existing == "" {
		old, _ := survey(ctx, fromStart(file)) // A damaged file may still say whose it is.
		existing = old.Cluster.ID
	}
	if existing != "" && existing != id {
		return fmt.Errorf("%s is a backup of cluster %s, and this is cluster %s; it was left as it is. "+
			"Check that this is the store you mean, and then choose another name", path, existing, id)
	}
	return ctx.Err()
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
