package storageadmin

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
)

// asOwner has a process of root's, and the plugins that it starts, do work as the user who serves the
// data directory. Unlike a chown afterwards, that holds for files anywhere, and if the command is killed.
func asOwner(dataDir string, work func() error) error {
	uid, gid := datadir.Owner(dataDir)
	if os.Geteuid() != 0 || uid == 0 {
		return work()
	}
	resume, err := become(uid, gid, groupsOf(uid, gid))
	if err != nil {
		return fmt.Errorf("becoming user %d, who owns data directory %s: %w; run the command as that user",
			uid, dataDir, err)
	}
	if err = work(); err != nil && strings.Contains(err.Error(), syscall.EACCES.Error()) {
		err = fmt.Errorf("%w (as user %d, who owns data directory %s)", err, uid, dataDir)
	}
	return errors.Join(err, resume())
}

// ShareWithOwner gives a file that root has made to the data directory's owner, if its folder is that user's too.
func ShareWithOwner(file *os.File, dataDir string) error {
	uid, gid := datadir.Owner(dataDir)
	folder, err := os.Stat(filepath.Dir(file.Name()))
	if err != nil || os.Geteuid() != 0 || uid == 0 || int(folder.Sys().(*syscall.Stat_t).Uid) != uid {
		return err
	}
	return file.Chown(uid, gid)
}

// groupsOf includes the supplementary groups, by which a service may read its certificates.
func groupsOf(uid, gid int) []int {
	groups := []int{gid}
	account, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		return groups
	}
	listed, _ := account.GroupIds() // Without them, a plugin names the file that it can't read.
	for _, text := range listed {
		if group, err := strconv.Atoi(text); err == nil {
			groups = append(groups, group)
		}
	}
	return groups
}
