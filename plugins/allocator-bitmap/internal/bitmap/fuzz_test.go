package bitmap

import (
	"net/netip"
	"testing"
)

// Two spellings of one value must get one bit, and two values never the same.
func FuzzEachValueOfARangeHasOneNumber(f *testing.F) {
	f.Add("10.96.0.0/16", "010.96.0.1", uint64(65533))
	f.Add("0.0.0.0/0", "::ffff:255.255.255.255", uint64(0))
	f.Add("fd00::/64", "fd00:0::ffff:ffff:ffff:ffff", uint64(1<<63))
	f.Add("::/64", "::ffff:0.0.0.1", uint64(0xffff_0000_0000))
	f.Add(" 1 - 65535", "080", uint64(65534))
	f.Fuzz(func(t *testing.T, extent, text string, offset uint64) {
		space, err := Parse(extent)
		if err != nil {
			return
		}
		if again := parse(t, space.Extent); again != space {
			t.Errorf("%+v is stored as %+v", space, again)
		}
		offset %= space.size
		if got, ok := space.Offset(space.Text(offset)); !ok || got != offset {
			t.Errorf("value %d is %s, whose number is %d (%t)", offset, space.Text(offset), got, ok)
		}
		offset, ok := space.Offset(text)
		if ok && space.network.IsValid() && netip.MustParseAddr(space.Text(offset)) != ParseAddress(text) {
			t.Errorf("%q has the number of %s", text, space.Text(offset))
		}
	})
}
