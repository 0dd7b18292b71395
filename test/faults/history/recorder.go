package history

import (
	"slices"
	"sync"
	"time"
)

// Recorder collects a History from many goroutines.
type Recorder struct {
	start time.Time

	mu      sync.Mutex
	history History
}

// NewRecorder starts the clock.
func NewRecorder(hosts int, retention time.Duration) *Recorder {
	return &Recorder{start: time.Now(), history: History{Hosts: hosts, Retention: retention}}
}

// Now reads the clock.
func (r *Recorder) Now() time.Duration { return time.Since(r.start) }

func (r *Recorder) change(apply func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	apply(&r.history)
}

// Operation adds one that has returned.
func (r *Recorder) Operation(operation Operation) {
	r.change(func(h *History) { h.Operations = append(h.Operations, operation) })
}

// Dial adds a connection that has just been made.
func (r *Recorder) Dial(client, host int) {
	r.change(func(h *History) { h.Dials = append(h.Dials, Dial{Client: client, Host: host, At: r.Now()}) })
}

// Outage begins one on each of the hosts. The result ends them.
func (r *Recorder) Outage(harm Harm, hosts ...int) (end func()) {
	begin := r.Now()
	return func() {
		r.change(func(h *History) {
			for _, host := range hosts {
				h.Outages = append(h.Outages, Outage{Host: host, Harm: harm, Begin: begin, End: r.Now()})
			}
		})
	}
}

// Watch adds one that is being opened.
func (r *Recorder) Watch(watch Watch) WatchLog {
	log := WatchLog{recorder: r}
	watch.Opened = r.Now()
	r.change(func(h *History) { log.index, h.Watches = len(h.Watches), append(h.Watches, watch) })
	return log
}

// WatchLog records the rest of one watch.
type WatchLog struct {
	recorder *Recorder
	index    int
}

// Event adds one that has just arrived.
func (l WatchLog) Event(event Event) {
	event.At = l.recorder.Now()
	l.recorder.change(func(h *History) { h.Watches[l.index].Events = append(h.Watches[l.index].Events, event) })
}

// End closes the watch. err may be nil.
func (l WatchLog) End(ending Ending, err error) {
	l.recorder.change(func(h *History) {
		watch := &h.Watches[l.index]
		watch.Ending, watch.Closed = ending, l.recorder.Now()
		if err != nil {
			watch.Error = err.Error()
		}
	})
}

// History returns what has been recorded so far, which the caller must not modify.
func (r *Recorder) History() History {
	r.mu.Lock()
	defer r.mu.Unlock()
	// All else only grows at its end.
	snapshot := r.history
	snapshot.Watches = slices.Clone(snapshot.Watches)
	return snapshot
}
