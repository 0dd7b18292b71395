package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/go-hclog"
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
	path   string
	parent fs.FileInfo
	logger hclog.Logger

	background  sync.WaitGroup
	stopRepairs func()

	mu   sync.Mutex
	lock *os.File
	// entries holds, for each path that should exist, what makes it.
	entries map[string]func() error
}

func openSocketDir(logger hclog.Logger) (_ *socketDir, err error) {
	parent := os.TempDir()
	if len(parent) > maxTempDirBytes || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	d := &socketDir{logger: logger, stopRepairs: func() {}, entries: map[string]func() error{}}
	if d.parent, err = os.Stat(parent); err != nil {
		return nil, err
	}
	if d.path, err = os.MkdirTemp(parent, socketDirPrefix); err != nil {
		return nil, err
	}
	if d.lock, err = lockDir(d.path); err != nil {
		return nil, errors.Join(err, os.Remove(d.path))
	}
	marker := filepath.Join(d.path, socketDirMarker)
	if err := d.add(marker, func() error { return os.WriteFile(marker, nil, 0o600) }); err != nil {
		return nil, errors.Join(err, d.close())
	}
	d.background.Go(func() { sweep(parent) })
	return d, nil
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
		if err != nil || ownerOf(info) != os.Geteuid() {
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
	link := d.pluginSocket(name)
	return d.add(link, func() error { return renameio.Symlink(target, link) })
}

func (d *socketDir) unlink(name string) { d.remove(d.pluginSocket(name)) }

func (d *socketDir) close() error {
	d.stopRepairs()
	d.background.Wait()
	defer closeAll(d.lock)
	if found, err := os.Lstat(d.path); err != nil || ownerOf(found) != os.Geteuid() {
		return nil //nolint:nilerr // Nothing of this host's is there.
	}
	return os.RemoveAll(d.path)
}
