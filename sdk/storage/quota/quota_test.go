package quota

import (
	"errors"
	"math"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const mib = 1 << 20

func TestReserve(t *testing.T) {
	for name, c := range map[string]struct {
		disk
		reusable int64
		full     bool
	}{
		"just above the reserve":           {disk{1 << 40, 129 * mib}, 0, false},
		"at the reserve":                   {disk{1 << 40, 128 * mib}, 0, true},
		"compaction has freed some":        {disk{1 << 40, 120 * mib}, 9 * mib, false},
		"compaction has freed too little":  {disk{1 << 40, 120 * mib}, 8 * mib, true},
		"room in the file, none for a log": {disk{1 << 40, 32 * mib}, 1 << 30, true},
		"compaction has used much of it":   {disk{1 << 40, 33 * mib}, 1 << 30, false},
		"a small disk":                     {disk{64 * mib, 17 * mib}, 0, false},
		"a small disk at its reserve":      {disk{64 * mib, 16 * mib}, 0, true},
	} {
		if err := c.admit(Usage{Reusable: c.reusable}, mib); errors.Is(err, storage.ErrFull) != c.full {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLimit(t *testing.T) {
	limit := Limit{Bytes: 2 * mib, Dir: t.TempDir()}
	if err := limit.Admit(Usage{Used: mib}, mib); err != nil {
		t.Errorf("up to the quota: %v", err)
	}
	if err := limit.Admit(Usage{Used: mib, Reusable: mib}, mib+1); !errors.Is(err, storage.ErrFull) {
		t.Errorf("past the quota: %v", err)
	}
	limit.Bytes = 0
	if err := limit.Admit(Usage{}, math.MaxInt/2); !errors.Is(err, storage.ErrFull) {
		t.Errorf("past the real disk: %v", err)
	}
}
