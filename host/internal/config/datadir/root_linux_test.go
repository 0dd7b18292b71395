package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func TestRootServesNoDirectoryOfAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	const user = 12345
	for name, c := range map[string]struct {
		owners            map[string]int
		squashed, refused bool
	}{
		"a user's service":            {map[string]int{".": user, markerName: user, "pki": user}, false, true},
		"a user on root's volume":     {map[string]int{".": 0, markerName: user, "pki": user}, false, true},
		"restored for a user":         {map[string]int{".": user, markerName: user, lockName: user}, false, true},
		"a user's empty folder":       {map[string]int{".": user}, false, false},
		"root in a user's folder":     {map[string]int{".": user, markerName: 0, "pki": 0}, false, false},
		"root after a user's restore": {map[string]int{".": user, markerName: user, "pki": 0}, false, false},
		"root's files go to a user":   {map[string]int{".": user, markerName: user, "pki": user}, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for entry, owner := range c.owners {
				if err := errors.Join(os.MkdirAll(entry, 0o700), os.Chown(entry, owner, owner)); err != nil {
					t.Fatal(err)
				}
			}
			if c.squashed {
				runtime.LockOSThread()
				defer runtime.UnlockOSThread()
				_ = syscall.Setfsuid(user) // It reports no failure.
				defer func() { _ = syscall.Setfsuid(0) }()
			}
			err := CheckRoot(".")
			if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "sudo -u '#12345' bulkhead") {
				t.Errorf("got %v, want a refusal: %t", err, c.refused)
			}
			if found, _ := filepath.Glob("*"); len(found) != len(c.owners)-1 {
				t.Errorf("the directory now holds %q", found)
			}
		})
	}
}
