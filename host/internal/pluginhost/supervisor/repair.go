package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// Cleaners empty TMPDIR under running programs. Open connections outlast that, so the harm would
// show only at the next dial or launch. The directory therefore knows how to make each of its
// entries again, at the same path: plugins have been told those paths, and can't be told others.

// repairInterval is how long an entry can be missing. A launch does not wait for it.
const repairInterval = time.Second

// errUsurped means that the host and its plugins may be dialling a stranger's sockets.
var errUsurped = errors.New("something that is not this user's private directory has taken its place")

// add makes an entry, and has it made again whenever it is missing, until remove.
func (d *socketDir) add(path string, create func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.restore(path, create)
	if err == nil {
		d.entries[path] = create
	}
	return err
}

// adopt is add for an entry that is there already.
func (d *socketDir) adopt(path string, recreate func() error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries[path] = recreate
}

func (d *socketDir) remove(path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.entries, path)
	_ = os.Remove(path) // If it stays, it goes with the directory.
}

// repair makes again whatever is missing.
func (d *socketDir) repair() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.ensure(); err != nil {
		return d.explain(err)
	}
	restored := 0
	for path, create := range d.entries {
		if _, err := os.Lstat(path); err == nil {
			continue
		}
		if err := d.restore(path, create); err != nil {
			return err
		}
		restored++
	}
	if restored > 0 {
		d.logger.Warn("something removed the server's files from TMPDIR, and they have been made again", "dir", d.path)
	}
	return nil
}

func (d *socketDir) restore(path string, create func() error) error {
	err := d.ensure()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		err = create()
	}
	return d.explain(err)
}

func (d *socketDir) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot keep the server's sockets in %s: %w; "+
		"mend TMPDIR, or restart the server with another", d.path, err)
}

// ensure leaves the directory in place, private and locked.
func (d *socketDir) ensure() error {
	held, err := d.lock.Stat()
	if err != nil {
		return err
	}
	if found, err := os.Lstat(d.path); err == nil && os.SameFile(found, held) {
		return nil
	}
	if err := d.ensureParent(); err != nil {
		return err
	}
	if err := os.Mkdir(d.path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Its name has been free, in a folder where anyone may write.
	switch found, err := os.Lstat(d.path); {
	case err != nil:
		return err
	case !found.IsDir() || found.Mode().Perm()&0o077 != 0 || ownerOf(found) != os.Geteuid():
		return errUsurped
	}
	lock, err := lockDir(d.path)
	if err != nil {
		return err
	}
	closeAll(d.lock)
	d.lock = lock
	return nil
}

// ensureParent makes TMPDIR itself again, if it was this user's.
func (d *socketDir) ensureParent() error {
	parent := filepath.Dir(d.path)
	found, err := os.Stat(parent)
	switch {
	case err == nil && ownerOf(found) != ownerOf(d.parent) && ownerOf(found) != 0 && ownerOf(found) != os.Geteuid():
		return errUsurped // Its owner could swap anything in it.
	case !errors.Is(err, fs.ErrNotExist) || ownerOf(d.parent) != os.Geteuid():
		return err
	}
	if err := os.Mkdir(parent, 0o700); err != nil {
		return err
	}
	return os.Chmod(parent, d.parent.Mode())
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// keepInRepair calls after with the outcome of each repair, until the directory is closed.
func (d *socketDir) keepInRepair(after func(error)) {
	ctx, cancel := context.WithCancel(context.Background())
	d.stopRepairs = cancel
	d.background.Go(func() {
		for retry.Sleep(ctx, repairInterval) {
			after(d.repair())
		}
	})
}

// noteRepair passes over a single failure, since a repair can collide with the cleaner.
func (s *Supervisor) noteRepair(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errors.Is(err, errUsurped) && s.options.Unsafe != nil:
		s.options.Unsafe(err)
	case err == nil:
		s.disrepair = nil
	case s.repairFailed:
		if s.disrepair == nil {
			s.options.Logger.Error("no plugin can be restarted, and /livez fails", "error", err)
		}
		s.disrepair = err
	}
	s.repairFailed = err != nil
}

// CheckSockets fails while the sockets are gone from TMPDIR, and can't be made again.
func (s *Supervisor) CheckSockets(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.disrepair
}

// ListenAPI gives serve a listener at APISocket. Whenever that socket has been removed, it closes the
// listener and gives serve another. serve must not block.
func (s *Supervisor) ListenAPI(serve func(net.Listener)) error { return s.listen(s.APISocket(), serve) }

func (s *Supervisor) listen(path string, serve func(net.Listener)) error {
	var current *net.UnixListener
	return s.sockets.add(path, func() error {
		next, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
		if err != nil {
			return err
		}
		next.SetUnlinkOnClose(false) // By then the path may be its successor's.
		if current != nil {
			_ = current.Close() // Nobody can reach it.
		}
		current = next
		serve(next)
		return nil
	})
}

// keepSocket has the process's own socket restored if it is removed. Where that can't be done in
// place, the process is ended, and its successor makes a new one.
func (p *process) keepSocket(dir *socketDir) error {
	if filepath.Dir(filepath.Dir(p.socket)) != dir.path {
		return nil // It has not listened where it was told to.
	}
	pin, err := pinSocket(p.socket)
	if err != nil {
		return fmt.Errorf("cannot keep hold of its socket: %w", err)
	}
	dir.adopt(p.socket, func() error {
		err := relinkSocket(pin, p.socket)
		if errors.Is(err, errors.ErrUnsupported) {
			p.child.kill(errors.New("it was killed because something had removed its socket from TMPDIR"))
			return nil
		}
		return err
	})
	p.forgetSocket = func() {
		dir.remove(p.socket) // This comes first: the descriptor's number will be another socket's.
		closeAll(pin)
	}
	return nil
}
