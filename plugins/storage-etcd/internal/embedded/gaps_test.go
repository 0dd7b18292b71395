package embedded

import (
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
)

func TestPagesThatWerePassedOverAreNoRoom(t *testing.T) {
	var g gaps
	for _, step := range []struct {
		what                 string
		used, reusable, want int64
	}{
		{"a start", 50, 10, 10},
		{"growth", 70, 10, 0},
		{"a compaction that also grows the file", 40, 41, 31},
		{"reuse", 60, 21, 11},
		{"a shrinking", 60, 0, 0},
		{"another compaction", 30, 30, 30},
	} {
		if got := g.without(quota.Usage{Used: step.used, Reusable: step.reusable}); got.Reusable != step.want {
			t.Fatalf("after %s, %d is reusable, want %d", step.what, got.Reusable, step.want)
		}
	}
}
