package resource

import (
	"sort"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// messageBytes is where a page or a batch is cut.
	messageBytes = 256 << 10
	// overhead stands for the structures around a value, so that tiny ones are bounded too.
	overhead = 128
)

// Window is every event after its floor, in order. It drops whole revisions from its old end.
type Window struct {
	duration time.Duration
	budget   int64

	floor   int64
	records []record
	bytes   int64
}

type record struct {
	storage.Event
	seen time.Time
}

func (r *record) size() int64 { return int64(overhead + len(r.Key) + len(r.Value) + len(r.Previous)) }

// NewWindow returns a window that keeps the events after floor for duration, within a budget of bytes.
func NewWindow(floor int64, duration time.Duration, budget int64) *Window {
	return &Window{floor: floor, duration: duration, budget: budget}
}

// Floor is the oldest revision that a read or a watch can start from. Only a dropped event raises
// it, so a quiet resource stays watchable from long ago.
func (w *Window) Floor() int64 { return w.floor }

// Size returns what the window holds, and for how long it has held its oldest event.
func (w *Window) Size(now time.Time) (events int, bytes int64, age time.Duration) {
	if len(w.records) > 0 {
		age = now.Sub(w.records[0].seen)
	}
	return len(w.records), w.bytes, age
}

// Append adds the next event.
func (w *Window) Append(event storage.Event, now time.Time) {
	if event.Revision > w.floor { // Otherwise its revision has overrun the budget already.
		w.records = append(w.records, record{event, now})
		w.bytes += w.records[len(w.records)-1].size()
		w.Trim(now)
	}
}

// Trim drops what is too old, or over the budget.
func (w *Window) Trim(now time.Time) {
	for len(w.records) > 0 {
		oldest := &w.records[0]
		if oldest.Revision > w.floor && w.bytes <= w.budget && now.Sub(oldest.seen) <= w.duration {
			return
		}
		w.floor, w.bytes = oldest.Revision, w.bytes-oldest.size()
		*oldest = record{}
		w.records = w.records[1:]
	}
	w.records = nil
}

// Prepend takes over the events of older, which is complete up to a revision. It does nothing
// unless that is the floor, as there would be a gap.
func (w *Window) Prepend(older *Window, upTo int64, now time.Time) {
	if upTo == w.floor {
		w.floor, w.bytes, w.records = older.floor, w.bytes+older.bytes, append(older.records, w.records...)
		w.Trim(now)
	}
}

func (w *Window) after(revision int64) []record {
	return w.records[sort.Search(len(w.records), func(i int) bool { return w.records[i].Revision > revision }):]
}

// Read returns the next batch of span's events after a revision, which must not be below the
// floor. The window is complete up to present.
func (w *Window) Read(span storage.Span, after, present int64) storage.Batch {
	batch := storage.Batch{Revision: max(after, present)}
	var size int64
	records := w.after(after)
	for i := range records {
		next := &records[i]
		if size >= messageBytes && next.Revision != records[i-1].Revision {
			batch.Revision = next.Revision - 1
			break
		}
		if span.Contains(next.Key) {
			batch.Events, size = append(batch.Events, next.Event), size+next.size()
		}
	}
	return batch
}
