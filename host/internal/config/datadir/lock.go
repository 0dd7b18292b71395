package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	lockName = "lock"
	// A blocking flock can't be cancelled, so a contended lock is tried at intervals.
	lockRetryInterval = 20 * time.Millisecond
)

// acquire takes the directory's lock, which the kernel frees however the process ends.
func acquire(ctx context.Context, dir string, wait time.Duration) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("locking the data directory: %w", err)
	}
	if err := waitForLock(ctx, file, wait); err != nil {
		_ = file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("data directory %s is in use by %s; "+
				"stop it, or choose another directory with --data-dir", dir, holder(dir))
		}
		return nil, fmt.Errorf("locking the data directory %s: %w", dir, err)
	}
	if err = file.Truncate(0); err == nil {
		_, err = fmt.Fprintln(file, os.Getpid())
	}
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("locking the data directory: %w", err)
	}
	return file, nil
}

func waitForLock(ctx context.Context, file *os.File, wait time.Duration) error {
	deadline := time.Now().Add(wait)
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			return err
		}
		if !retry.Sleep(ctx, lockRetryInterval) {
			return ctx.Err()
		}
	}
}

func holder(dir string) string {
	content, _ := os.ReadFile(filepath.Join(dir, lockName))
	if pid, err := strconv.Atoi(strings.TrimSpace(string(content))); err == nil {
		return fmt.Sprintf("another bulkhead (pid %d)", pid)
	}
	return "another process"
}

// InUse reports whether a process holds the lock of the data directory at path. It writes nothing.
func InUse(path string) (bool, error) {
	file, err := os.Open(filepath.Join(path, lockName))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}
