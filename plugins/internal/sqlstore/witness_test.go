package sqlstore

import (
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

// A call is checked against the point at its start, and another call shows a later one before it ends.
func TestAnAnswerFromAnotherInstanceCannotPassOverAPoint(t *testing.T) {
	start, shown := view{point{100, 1}, 1}, view{point{105, 2}, 1}
	for _, c := range []struct {
		next, want view
		accepted   bool
	}{
		{view{point{103, 2}, 1}, shown, true},
		{view{point{110, 3}, 1}, view{point{110, 3}, 1}, true},
		{view{point{103, 9}, 2}, shown, false},
		{view{point{110, 9}, 2}, shown, false},
	} {
		w := witness{memory: continuity.New(plugin.Env{}), view: start}
		w.advance(start, shown)
		accepted := w.advance(start, c.next)
		if accepted != c.accepted || w.current() != c.want || w.recall("") != c.want.point {
			t.Errorf("%+v: accepted is %t, and the witness holds %+v", c.next, accepted, w.current())
		}
	}
}
