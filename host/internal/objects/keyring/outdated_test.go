package keyring

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
)

func TestOldFilesBringNoKeyBack(t *testing.T) {
	for _, when := range []string{"reload", "restart", "start of a host that never had them"} {
		for _, retire := range []bool{false, true} {
			run(t, fmt.Sprint(when, ", retired ", retire), func(t *testing.T, c *cluster) {
				other := c.start(t.TempDir())
				h := c.start(dirWith(t, other.dir, keyFileName))
				if strings.HasPrefix(when, "start") {
					h.stop()
				}
				other.rotate(t, Authority)
				other.rotate(t, Account)
				old := dirWith(t, other.dir, pemNames...)
				for _, kind := range []Kind{Authority, Account} {
					if other.rotate(t, kind); retire {
						_, err := other.Retire(t.Context(), kind, false, func(string) {})
						must(t, err)
					}
				}
				authority, account, want := other.current(Authority), other.current(Account), other.Keys()
				copyFiles(t, old, h.dir, pemNames...)
				if when == "reload" {
					h.reload(t)
				} else {
					h.stop()
					h = c.start(h.dir)
				}
				settle()
				if other.current(Authority) != authority || other.current(Account) != account ||
					len(other.Keys().Of(Authority)) != len(want.Of(Authority)) || len(other.Keys().Of(Account)) > len(want.Of(Account)) {
					t.Fatal("the old files changed the cluster's keys")
				}
				if wantSame(t, h, other); !maps.Equal(files(t, dirWith(t, h.dir, pemNames...)), files(t, dirWith(t, other.dir, pemNames...))) {
					t.Error("the files do not show the cluster's keys")
				}
			})
		}
	}
	run(t, "and the log says why", func(t *testing.T, c *cluster) {
		h := c.start(t.TempDir())
		old := dirWith(t, h.dir, pemNames...)
		h.rotate(t, Authority)
		h.stop()
		var log bytes.Buffer
		h.folder.logger = hclog.New(&hclog.LoggerOptions{Output: &log})
		copyFiles(t, old, h.dir, pemNames...)
		h.reload(t)
		if h.reload(t); strings.Count(log.String(), "retired or rotated") != 1 || !strings.Contains(log.String(), authorityKeyName) {
			t.Errorf("the log is %q", &log)
		}
	})
}
