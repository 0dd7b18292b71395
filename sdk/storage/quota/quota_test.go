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
		if err := c.admit(Usage{Reusable: c.reusable}, mib, false); errors.Is(err, storage.ErrFull) != c.full {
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

func TestReserveIsBounded(t *testing.T) {
	limit := Limit{Bytes: 64 * mib}
	for name, c := range map[string]struct {
		used  int64
		write storage.Write
		full  bool
	}{
		"a put":                {64 * mib, storage.Write{Key: "k"}, true},
		"a put from reserve":   {72*mib - 1, storage.Write{Key: "k", UseReserve: true}, false},
		"the reserve is spent": {72 * mib, storage.Write{Key: "k", UseReserve: true}, true},
		"a delete":             {1 << 40, storage.Write{Key: "k", Delete: true}, false},
	} {
		if err := limit.AdmitWrite(Usage{Used: c.used}, c.write); errors.Is(err, storage.ErrFull) != c.full {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for free, full := range map[int64]bool{65 * mib: false, 64 * mib: true} {
		if err := (disk{1 << 40, free}).admit(Usage{}, mib, true); errors.Is(err, storage.ErrFull) != full {
			t.Errorf("with %d bytes of disk: got %v", free, err)
		}
	}
}

func TestReport(t *testing.T) {
	usage := Usage{Used: mib, Reusable: 2 * mib}
	want := storage.Usage{Size: 3 * mib, Used: mib, Quota: 4 * mib}
	if got := (Limit{Bytes: 4 * mib, Dir: t.TempDir()}).Report(usage); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, bytes := range []int64{0, math.MaxInt64} {
		if got := (Limit{Bytes: bytes, Dir: t.TempDir()}).Report(usage).Quota; got <= mib || got == bytes {
			t.Errorf("with quotaBytes %d the quota is %d, want what the disk allows", bytes, got)
		}
	}
}
