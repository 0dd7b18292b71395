package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/prometheus/procfs"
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

// pinSocket holds on to a socket's file, through which it can be dialled even once it has no name.
func pinSocket(path string) (*os.File, error) { return os.OpenFile(path, unix.O_PATH, 0) }

// relinkSocket makes path lead to a pinned socket.
func relinkSocket(pin *os.File, path string) error {
	// Plugins may not follow the descriptors of a host whose executable has been given capabilities.
	dumpable, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
	self, err := os.Readlink("/proc/self")
	if dumpable != 1 || err != nil {
		return errors.ErrUnsupported
	}
	return os.Symlink(fmt.Sprintf("/proc/%s/fd/%d", self, pin.Fd()), path)
}

// dataMoved grows as a process reads files and sockets, writes to disk, or maps a file and fills
// its heap. What the kernel does not tell counts as nothing.
func dataMoved(pid int) uint64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	transferred, _ := process.IO()
	memory, _ := process.NewStatus()
	return transferred.RChar + transferred.ReadBytes + transferred.WriteBytes + memory.VmHWM
}
