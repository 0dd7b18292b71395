package datadir

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// CheckRoot refuses root the serving of another user's data directory: that user could not open the
// files that root would leave.
func CheckRoot(path string) error {
	marker, err := os.Stat(filepath.Join(path, markerName))
	if err != nil || os.Geteuid() != 0 {
		return nil // Open reports a marker that can't be read.
	}
	owner := ownerOf(marker)
	if served, _ := Owner(path); owner == 0 || served == 0 || newFilesGoTo(owner, path) {
		return nil
	}
	name, forSudo := strconv.Itoa(owner), "'#"+strconv.Itoa(owner)+"'"
	if account, err := user.LookupId(name); err == nil {
		name, forSudo = account.Username, account.Username
	}
	return fmt.Errorf("data directory %s belongs to user %s, who could not open the files that a server run as root "+
		"would leave there; start that user's service, or run the server as that user "+
		"(sudo -u %s bulkhead serve ...), "+
		"or hand the directory over to root for good (chown -R root: %[1]s)", path, name, forSudo)
}

// newFilesGoTo is true on a file system that gives root's files to another user, as NFS does with root_squash.
func newFilesGoTo(uid int, path string) bool {
	probe, err := os.CreateTemp(path, ".probe-")
	if err != nil {
		return false
	}
	defer func() { _, _ = probe.Close(), os.Remove(probe.Name()) }()
	info, err := probe.Stat()
	return err == nil && ownerOf(info) == uid
}

func ownerOf(info os.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
