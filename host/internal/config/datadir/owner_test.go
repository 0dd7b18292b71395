package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestTheOwnerIsWhoeverServes(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	const user = 12345
	for name, c := range map[string]struct {
		owners map[string]int
		want   int
	}{
		"never served":                {map[string]int{".": user}, user},
		"a user on root's volume":     {map[string]int{".": 0, lockName: user, "pki": user}, user},
		"root in a user's folder":     {map[string]int{".": user, lockName: 0, "pki": 0}, 0},
		"root after a user's restore": {map[string]int{".": user, lockName: user, "pki": 0}, 0},
	} {
		path := t.TempDir()
		for entry, owner := range c.owners {
			entry = filepath.Join(path, entry)
			if err := errors.Join(os.MkdirAll(entry, 0o700), os.Chown(entry, owner, owner)); err != nil {
				t.Fatal(err)
			}
		}
		if uid, gid := Owner(path); uid != c.want || gid != c.want {
			t.Errorf("%s: the owner is %d:%d, want %d", name, uid, gid, c.want)
		}
	}
}
