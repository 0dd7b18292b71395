package bitmap

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func parse(t *testing.T, extent string) Space {
	t.Helper()
	space, err := Parse(extent)
	if err != nil {
		t.Fatal(err)
	}
	return space
}

func TestSpaces(t *testing.T) {
	for _, c := range []struct {
		extent, first, last string
		bits, band          uint64
	}{
		{"10.0.0.4/30", "10.0.0.5", "10.0.0.6", 2, 0},
		{"10.0.0.0/28", "10.0.0.1", "10.0.0.14", 14, 0},
		{"10.0.0.0/27", "10.0.0.1", "10.0.0.30", 30, 16},
		{"10.0.0.0/22", "10.0.0.1", "10.0.3.254", 1022, 64},
		{"10.96.0.0/16", "10.96.0.1", "10.96.255.254", 65534, 256},
		{"10.0.0.0/8", "10.0.0.1", "10.255.255.254", maxIPv4Bits, 256},
		{"fd00::/126", "fd00::1", "fd00::3", 3, 0},
		{"fd00:1::/64", "fd00:1::1", "fd00:1::ffff:ffff:ffff:ffff", 65535, 256},
		{"30000-32767", "30000", "32767", 2768, 86},
		{"1-65535", "1", "65535", 65535, 128},
		{"80-80", "80", "80", 1, 0},
	} {
		s := parse(t, c.extent)
		if s.Text(0) != c.first || s.Text(s.size-1) != c.last || s.bits != c.bits || s.band != c.band {
			t.Errorf("got %s to %s with %d bits and a band of %d, want %+v",
				s.Text(0), s.Text(s.size-1), s.bits, s.band, c)
		}
		if offset, ok := s.Offset(c.last); !ok || offset != s.size-1 {
			t.Errorf("%s: its last value has offset %d (%t)", c.extent, offset, ok)
		}
		if _, ok := s.Offset(s.Text(s.size)); ok {
			t.Errorf("%s has %s", c.extent, s.Text(s.size))
		}
	}
}

func TestBitmapAgreesWithASet(t *testing.T) {
	for seed, extent := range []string{"10.0.0.0/30", "10.0.0.0/25", "fd00::/64", "30000-30199"} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		space := parse(t, extent)
		b, set := New(space), map[uint64]bool{}
		for range 600 {
			switch offset := random.Uint64N(space.size); random.IntN(5) {
			case 0:
				b.Set(offset, true)
				set[offset] = true
			case 1:
				if taken := slices.Sorted(maps.Keys(set)); len(taken) > 0 {
					offset = taken[random.IntN(len(taken))]
				}
				b.Set(offset, false)
				delete(set, offset)
			default:
				var near, upper uint64
				for taken := range set {
					if taken < space.bits {
						if near++; taken >= space.band {
							upper++
						}
					}
				}
				if used, free := b.Count(); used != len(set) || uint64(free) != space.bits-near {
					t.Fatalf("%s: counted %d used and %d free with %d taken", extent, used, free, len(set))
				}
				picked, ok := b.Pick(random)
				if ok != (near < space.bits) ||
					ok && (set[picked] || picked >= space.bits ||
						picked < space.band && upper < space.bits-space.band) {
					t.Fatalf("%s: picked %d (%t) with these taken: %v", extent, picked, ok, set)
				}
				if ok {
					b.Set(picked, true)
					set[picked] = true
				}
			}
			data, far := b.Snapshot()
			restored, err := Restore(space, data, far)
			if err != nil || !restored.Equal(b) ||
				!slices.Equal(slices.Collect(restored.All()), slices.Sorted(maps.Keys(set))) {
				t.Fatalf("%s: restoring gave %v (error %v), want %v", extent, restored, err, set)
			}
		}
	}
}
