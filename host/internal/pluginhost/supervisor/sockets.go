package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/google/renameio/v2"
)

const (
	socketDirPrefix = "bulkhead."
	// socketDirMarker is made once the directory is locked. A directory that has the marker and
	// no lock therefore belonged to a host that is dead.
	socketDirMarker = ".bulkhead-sockets"
	// maxTempDirBytes leaves room, within the 104 bytes of a socket's path, for this directory's
	// name (20) and go-plugin's directory and socket inside it (38).
	maxTempDirBytes = 45
)

// socketDir is one host's private directory. Its mode of 0700 is what keeps other users away from
// the plugins. It is not under the data directory, whose path may be of any length.
type socketDir struct {
	path     string
	lock     *os.File
	sweeping sync.WaitGroup
}

func openSocketDir() (*socketDir, error) {
	parent := os.TempDir()
	if len(parent) > maxTempDirBytes || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	path, err := os.MkdirTemp(parent, socketDirPrefix)
	if err != nil {
		return nil, err
	}
	d := &socketDir{path: path}
	if d.lock, err = lockDir(path); err == nil {
		err = os.WriteFile(filepath.Join(path, socketDirMarker), nil, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	d.sweeping.Go(func() { sweep(parent) })
	return d, nil
}

// OpenScratch makes a private folder. If the process is killed before remove, the next host's start removes it.
func OpenScratch() (path string, remove func(), err error) {
	dir, err := openSocketDir()
	if err != nil {
		return "", nil, err
	}
	return dir.path, func() { _ = dir.close() }, nil
}

// lockDir takes the kind of lock that also tells systemd-tmpfiles to leave a directory alone.
func lockDir(path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		closeAll(dir)
		return nil, err
	}
	return dir, nil
}

// sweep removes the directories that this user's killed hosts left behind.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), socketDirPrefix) {
			continue
		}
		info, err := entry.Info()
		if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		if _, err := os.Lstat(filepath.Join(path, socketDirMarker)); err != nil {
			continue
		}
		if lock, err := lockDir(path); err == nil {
			_ = os.RemoveAll(path)
			closeAll(lock)
		}
	}
}

func (d *socketDir) pluginSocket(name string) string { return filepath.Join(d.path, name+".sock") }

func (d *socketDir) apiSocket() string { return filepath.Join(d.path, "api") }

// point switches a slot's socket in one step: a dial finds the old process or the new.
func (d *socketDir) point(name, target string) error {
	return renameio.Symlink(target, d.pluginSocket(name))
}

func (d *socketDir) unlink(name string) { _ = os.Remove(d.pluginSocket(name)) }

func (d *socketDir) close() error {
	d.sweeping.Wait()
	defer closeAll(d.lock)
	return os.RemoveAll(d.path)
}
