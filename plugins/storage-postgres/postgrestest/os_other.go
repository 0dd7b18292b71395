//go:build !linux

package postgrestest

import (
	"errors"
	"syscall"
)

func quitWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }

// MountSmallDisk works only on Linux.
func MountSmallDisk(string, int) (unmount func() error, err error) { return nil, errors.ErrUnsupported }
