package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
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
	if err := atomicfile.MkdirAll(member, 0o700); err != nil {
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
		if err := whole(dir); err != nil {
			return err
		}
		return durably(dir, start)
	}
	if err := durably(dir, start); err != nil {
		return err
	}
	return errors.Join(os.Remove(mark), folder.Sync())
}

// durably runs start, and syncs the names of the files. etcd does not, for its first log and its database.
func durably(dir string, start func() error) error {
	if err := start(); err != nil {
		return err
	}
	return errors.Join(atomicfile.SyncDir(datadir.ToWALDir(dir)), atomicfile.SyncDir(datadir.ToSnapDir(dir)),
		atomicfile.SyncDir(datadir.ToMemberDir(dir)))
}

// putBack is the advice for a member that lacks a part.
const putBack = "put back a copy of the whole folder 'member', or move it away and run 'bulkhead storage restore'"

// whole fails for a member that has lost its log or its database. etcd would make the missing part anew,
// and then serve less than it has acknowledged, or never turn ready.
func whole(dir string) error {
	if !wal.Exist(datadir.ToWALDir(dir)) {
		return fmt.Errorf("its write-ahead log is missing from %s; %s", datadir.ToWALDir(dir), putBack)
	}
	database := datadir.ToBackendFileName(dir)
	info, err := os.Stat(database)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return fmt.Errorf("its database %s is missing or empty; %s", database, putBack)
	}
	return err
}

func absent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
