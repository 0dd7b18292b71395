package storageadmin

import (
	"errors"
	"os"
	"syscall"
)

// become keeps root as the saved user, which is the way back, and which no child inherits.
func become(uid, gid int, groups []int) (resume func() error, _ error) {
	ownGroups, err := os.Getgroups()
	if err != nil {
		return nil, err
	}
	realUser, realGroup, group := os.Getuid(), os.Getgid(), os.Getegid()
	resume = func() error {
		return errors.Join(syscall.Setresuid(realUser, 0, 0), syscall.Setresgid(realGroup, group, group),
			syscall.Setgroups(ownGroups))
	}
	if err = syscall.Setgroups(groups); err == nil {
		err = syscall.Setresgid(gid, gid, gid)
	}
	if err == nil {
		err = syscall.Setresuid(uid, uid, 0)
	}
	return resume, err
}
