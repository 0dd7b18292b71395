//go:build !linux

package supervisor

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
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
	private, err := e.privateCopy()
	closeAll(private)
	return err
}

func (e *executable) privateCopy() (*os.File, error) {
	fill := func(file *os.File) error { return e.copyTo(file) }
	if err := atomicfile.WriteFunc(e.launchPath, 0o700, fill); err != nil {
		return nil, err
	}
	return os.Open(e.launchPath)
}

// pinSocket has nothing to hold: here a socket is lost with its name.
func pinSocket(string) (*os.File, error) { return nil, nil }

func relinkSocket(*os.File, string) error { return errors.ErrUnsupported }

// dataMoved is not known here, so only work that a plugin declares prolongs its start.
func dataMoved(int) uint64 { return 0 }
