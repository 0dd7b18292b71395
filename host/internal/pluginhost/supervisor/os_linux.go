package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// processAttributes keeps signals to the host's group away from the plugin. The parent-death
// signal ends even a plugin that is stopped, and so can't notice its lifeline close.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// link leads to the descriptor at which every child inherits the file, next after the lifeline.
// Unlike a hard link, that works across file systems and from a directory mounted noexec.
func (e *executable) link() error {
	return os.Symlink("/proc/self/fd/4", e.launchPath)
}

func (e *executable) privateCopy() (*os.File, error) {
	name := filepath.Base(e.path)
	descriptor, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3 there is no such flag, and no need for it
		descriptor, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	}
	if err != nil {
		return nil, err
	}
	private := os.NewFile(uintptr(descriptor), name)
	if err := e.copyTo(private); err != nil {
		closeAll(private)
		return nil, err
	}
	return private, nil
}
