package sqlstore

import (
	"testing"
	"time"
)

func TestAnOlderPluginHasTimeToReconnect(t *testing.T) {
	if !new(olderPlugins).gone(0, 1, time.Now()) {
		t.Error("the upgrade waits although no older plugin was ever seen")
	}
	var older olderPlugins
	now := time.Now()
	for i, look := range []struct {
		sessions, instance int64
		gone               bool
	}{{1, 1, false}, {0, 1, false}, {1, 1, false}, {0, 1, false}, {0, 2, false}, {0, 2, true}} {
		if now = now.Add(olderGrace); older.gone(look.sessions, look.instance, now) != look.gone {
			t.Errorf("look %d, %+v, gave the other answer", i, look)
		}
	}
}
