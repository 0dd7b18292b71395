package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"go.etcd.io/etcd/server/v3/storage/datadir"
)

// foundingMark is in the member's folder from before etcd first writes there until it is first ready.
const foundingMark = "founding"

// recoverably runs start so that a first start can be cut off at any point. etcd makes its log
// before the entry that adds the member, and a log without that entry never elects anyone.
//
// The mark is made only where there is neither a log nor a database, and is durably gone before any
// caller can write. So a marked member has acknowledged nothing, and can be made anew.
func recoverably(dir string, start func() error) error {
	member := datadir.ToMemberDir(dir)
	if err := os.MkdirAll(member, 0o700); err != nil {
		return err
	}
	folder, err := os.Open(member)
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }() // It is only read.
	// The lock tells a first start that died from one that is under way.
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("locking %s, which another process may be starting: %w", member, err)
	}

	mark := filepath.Join(member, foundingMark)
	_, err = os.Lstat(mark)
	switch {
	case err == nil:
		err = errors.Join(os.RemoveAll(datadir.ToWALDir(dir)), os.RemoveAll(datadir.ToSnapDir(dir)))
		if err != nil {
			return fmt.Errorf("clearing an unfinished first start: %w", err)
		}
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case absent(datadir.ToWALDir(dir)) && absent(datadir.ToSnapDir(dir)):
		if err := errors.Join(os.WriteFile(mark, nil, 0o600), folder.Sync()); err != nil {
			return err
		}
	default:
		// The last process may have died between removing the mark and syncing that.
		if err := folder.Sync(); err != nil {
			return err
		}
		return start()
	}
	if err := start(); err != nil {
		return err
	}
	return errors.Join(os.Remove(mark), folder.Sync())
}

func absent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
