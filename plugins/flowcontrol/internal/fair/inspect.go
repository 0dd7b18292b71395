package fair

import (
	"maps"
	"slices"
)

// Spec returns the level's configuration.
func (l *Level[Owner]) Spec() Spec { return l.spec }

// Bounds returns what the level's shares come to.
func (l *Level[Owner]) Bounds() Bounds { return l.bounds }

// Limit returns the level's seats, after lending and borrowing.
func (l *Level[Owner]) Limit() int { return l.limit }

// Demand returns the most seats that the level's requests have lately wanted at once.
func (l *Level[Owner]) Demand() int { return max(l.peak, l.lastPeak) }

// Retired reports whether the level was left out of the configuration.
func (l *Level[Owner]) Retired() bool { return l.retired }

// Requests returns how many are waiting and running.
func (l *Level[Owner]) Requests() (waiting, running int) { return l.waiting, l.running }

// Settled returns how many requests have had that outcome.
func (l *Level[Owner]) Settled(outcome Outcome) int { return l.settled[outcome] }

// QueueState is a snapshot of a queue.
type QueueState struct {
	Index, Waiting, WaitingSeats, Running, RunningSeats int
	// Served is the queue's mark in seat-seconds. The lowest goes next.
	Served float64
}

// Queues returns, by index, the queues in use and the idle ones among the first few.
func (l *Level[Owner]) Queues(first int) []QueueState {
	indexes := slices.Collect(maps.Keys(l.queues))
	for index := range min(first, l.spec.Queues) {
		indexes = append(indexes, index)
	}
	slices.Sort(indexes)
	var states []QueueState
	for _, index := range slices.Compact(indexes) {
		state := QueueState{Index: index}
		if q := l.queues[index]; q != nil {
			state = QueueState{index, len(q.waiting), q.waitingSeats, q.running, q.runningSeats, q.served}
		}
		states = append(states, state)
	}
	return states
}

// Place returns the request's queue and its position there. Each is -1 if it has none.
func (r *Request[Owner]) Place() (queue, position int) {
	if r.queue == nil {
		return -1, -1
	}
	return r.queue.index, slices.Index(r.queue.waiting, r)
}
