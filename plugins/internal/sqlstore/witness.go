package sqlstore

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

// point is a revision of one history. Each transaction gives its rows a stamp above the last, so another
// history has another stamp at the same revision.
type point struct{ revision, stamp int64 }

// anyStamp stands in a point of which only the height is known.
const anyStamp = -1

// view is a point, and the instance of the database that had it.
type view struct {
	point
	instance int64
}

// continues reports whether the database still has the known point. The row at the compacted revision is never
// removed, so from there on the answer is exact. Before it, every watch fails anyway, and what matters is whether
// an item has reused a revision. Its row would have a later stamp than the point.
func (f *state) continues() bool {
	switch known := f.known; {
	case f.revision() < known.revision:
		return false
	case known.stamp == anyStamp:
		return true
	case known.revision < f.compacted:
		return f.stampAtKnown <= known.stamp
	default:
		return f.stampAtKnown == known.stamp
	}
}

// witness holds the newest point that has been shown to anyone. Every answer is checked against it in the
// statement or the batch that reads the answer, since a history can be replaced under an open connection.
type witness struct {
	// memory passes the point on to the plugin's later processes.
	memory *continuity.Witness
	// While recalled is behind asked, memory may hold a point of another process that has not been checked.
	asked, recalled atomic.Int64

	mu   sync.Mutex
	view view
}

func (w *witness) owesRecall() bool { return w.recalled.Load() < w.asked.Load() }

func (w *witness) current() view {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.view
}

// advance records next, which is known to follow from. Other calls may have moved the view meanwhile. One
// instance has one history, so their point and next are then in line. If the instances differ, it reports false.
func (w *witness) advance(from, next view) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.view != from && w.view.instance != next.instance {
		return false
	}
	if next.revision > w.view.revision {
		w.note(next.point)
	}
	if next.revision >= w.view.revision {
		w.view = next
	}
	return true
}

func (w *witness) note(p point) {
	w.memory.Note(p.revision, binary.BigEndian.AppendUint64(nil, uint64(p.stamp)))
}

// recall returns the newest point that any process of the plugin has shown of the named store.
func (w *witness) recall(name string) point {
	kept := w.memory.Recall(name)
	if kept.Proved != kept.Shown || len(kept.Proof) != 8 {
		return point{kept.Shown, anyStamp}
	}
	return point{kept.Shown, int64(binary.BigEndian.Uint64(kept.Proof))}
}
