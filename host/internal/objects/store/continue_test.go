package store

import (
	"strings"
	"testing"
)

// Some kinds take any name that can be a segment of a path, and protobuf carries any bytes.
func FuzzAListContinuesAfterAnyName(f *testing.F) {
	for _, name := range []string{"a", "<é>\u2028", "\xff", "...", "a\x00"} {
		f.Add(name, int64(5))
	}
	f.Fuzz(func(t *testing.T, name string, revision int64) {
		if strings.Contains(name, "/") || revision == 0 {
			t.Skip()
		}
		for _, start := range []string{name + "\x00", "namespace/" + name + "\x00"} {
			if got, err := decodeToken(encodeToken(start, revision)); err != nil || got.Start != start || got.Revision != revision {
				t.Errorf("%q at %d came back as %+v, %v", start, revision, got, err)
			}
		}
	})
}
