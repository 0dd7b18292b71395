package postgrestest

import (
	"fmt"
	"syscall"
)

func quitWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT} }

// MountSmallDisk mounts a tmpfs that a server may use. It needs root's privileges.
func MountSmallDisk(dir string, bytes int) (unmount func() error, err error) {
	options := fmt.Sprintf("size=%d,mode=0700,uid=%d,gid=%[2]d", bytes, nobody)
	unmount = func() error { return syscall.Unmount(dir, syscall.MNT_DETACH) }
	return unmount, syscall.Mount("tmpfs", dir, "tmpfs", 0, options)
}
