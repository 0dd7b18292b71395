package disk

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
)

// isolatedVariable holds the id of the process that has a mount namespace of its own.
const isolatedVariable = "FAULTS_ISOLATED"

// Isolate starts this program over in a private mount namespace, so that no disk is seen by others
// or outlasts it. Where that is not allowed, it returns and Mount gives the reason.
func Isolate() {
	mark := fmt.Sprint(os.Getpid())
	if os.Getenv(isolatedVariable) == mark {
		errNotIsolated = nil
		return
	}
	failed := make(chan error)
	go func() {
		// Only one thread can move, and exec makes that the whole process. After a failure it is discarded.
		runtime.LockOSThread()
		self, err := os.Executable()
		if err == nil {
			err = syscall.Unshare(syscall.CLONE_NEWNS)
		}
		if err == nil {
			err = syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "")
		}
		if err == nil {
			err = os.Setenv(isolatedVariable, mark)
		}
		if err == nil {
			err = syscall.Exec(self, os.Args, os.Environ())
		}
		failed <- err
	}()
	errNotIsolated = fmt.Errorf("making a mount namespace: %w", <-failed)
}
