package backup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

// partialPrefix begins the name of a backup in the making. Unlike atomicfile's names, it tells a later
// backup what is safe to remove.
const partialPrefix = ".bulkhead-partial-backup-"

// format1Partial matches the names that were used before: a dot, the backup's name and a random int64.
var format1Partial = regexp.MustCompile(`^\..+\d{15}$`)

// replace puts what fill writes at path, durably and with mode 0600, or else leaves path as it was.
func replace(path string, fill func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), partialPrefix)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // Sync has reported any error, and the claim must outlast the rename.
	_ = claim(file)                     // Where files can't be locked, none is taken for abandoned either.
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}

// claim shows that a backup is at work on a file. The kernel ends the claim however the process ends.
func claim(file *os.File) error {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

// removePartials removes what killed backups have left in a folder, whatever they were to be called,
// since names often hold a date. What it can't remove does not stop a backup.
func removePartials(ctx context.Context, folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		ours := strings.HasPrefix(entry.Name(), partialPrefix)
		if !entry.Type().IsRegular() || !ours && !format1Partial.MatchString(entry.Name()) {
			continue
		}
		file, err := os.OpenFile(filepath.Join(folder, entry.Name()), os.O_RDWR|syscall.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		if claim(file) == nil && (ours || cutShort(ctx, file)) {
			_ = os.Remove(file.Name())
		}
		_ = file.Close() // Nothing was written.
	}
}

func cutShort(ctx context.Context, file *os.File) bool {
	_, err := Verify(ctx, file)
	return errors.Is(err, errTruncated)
}
