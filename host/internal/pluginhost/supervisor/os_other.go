//go:build !linux

package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// processAttributes keeps signals to the host's group away from the plugin. When the host dies, the
// kernel continues a stopped member of the orphaned group, which then sees its lifeline close.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}

// link makes a hard link where it can, and a copy where it can't.
func (e *executable) link() error {
	if target, err := filepath.EvalSymlinks(e.path); err == nil && os.Link(target, e.launchPath) == nil {
		if linked, err := os.Stat(e.launchPath); err == nil && os.SameFile(linked, e.opened) {
			return nil
		}
	}
	return e.shelter()
}

func (e *executable) privateCopy() (*os.File, error) {
	private, err := os.CreateTemp(filepath.Dir(e.launchPath), "copy")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(e.copyTo(private), private.Chmod(0o700), private.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(private.Name()))
	}
	if err := os.Rename(private.Name(), e.launchPath); err != nil {
		return nil, err
	}
	return os.Open(e.launchPath)
}
