package gcpace

import (
	"testing"
	"time"
)

func TestRoomFollowsTheRateOfGarbageWithinItsBounds(t *testing.T) {
	const mebibyte, headroom = 1 << 20, 64 << 20
	for _, c := range []struct {
		name            string
		live, perSecond uint64
		want            int
	}{
		{"an idle heap", 16 * mebibyte, mebibyte, leastPercent},
		{"some load", 16 * mebibyte, 32 * mebibyte, 200},
		{"more than the headroom can cover", 16 * mebibyte, 1024 * mebibyte, 400},
		{"a heap below the runtime's floor", mebibyte, 1024 * mebibyte, 1600},
		{"a large heap under load", 1024 * mebibyte, 1024 * mebibyte, leastPercent / 2},
	} {
		before := reading{at: time.Unix(0, 0), allocated: 7}
		now := reading{at: time.Unix(1, 0), live: c.live, allocated: 7 + c.perSecond}
		if got := percent(before, now, headroom); got != c.want {
			t.Errorf("%s: GOGC is %d, want %d", c.name, got, c.want)
		}
	}
}
