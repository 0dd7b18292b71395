//go:build !linux

package postgrestest

import "syscall"

func quitWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
