//go:build !linux

package harness

import "syscall"

// Only Linux has a parent-death signal. Elsewhere a child is ended by Close alone.
func dieWithParent() *syscall.SysProcAttr { return nil }
