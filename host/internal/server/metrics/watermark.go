package metrics

import (
	"sync"
	"time"
)

// watermark is a level and its recent peak. Time moves it on only when it is used, so an idle
// server has no ticker to run.
type watermark struct {
	mu    sync.Mutex
	level int
	// second is the Unix time that current is the peak of; previous is that of the second before.
	second            int64
	current, previous int
}

func (w *watermark) add(delta int, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.advance(now.Unix())
	w.level += delta
	w.current = max(w.current, w.level)
}

// peak covers this second so far and all of the one before.
func (w *watermark) peak(now time.Time) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.advance(now.Unix())
	return max(w.current, w.previous)
}

func (w *watermark) advance(second int64) {
	switch second - w.second {
	case 0, -1: // A caller may have read the clock just before another one did.
		return
	case 1:
		w.previous = w.current
	default:
		w.previous = w.level
	}
	w.second, w.current = second, w.level
}
