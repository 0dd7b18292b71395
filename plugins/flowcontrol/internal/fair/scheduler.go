// Package fair shares a server's seats among priority levels, and a level's among its flows.
//
// It is deterministic: it has no clock, lock or goroutine. Each call is given the time, which must
// not go back, and Wake tells the caller when to call Advance.
package fair

import (
	"container/heap"
	"slices"
	"strings"
	"time"
)

// Outcome is how a request's wait ended.
type Outcome int

// All but Dispatched leave the request holding nothing.
const (
	Dispatched Outcome = iota
	// NoSeat is the refusal of a level that does not queue.
	NoSeat
	QueueFull
	TimedOut
	Cancelled
	outcomes
)

type phase int

const (
	outside phase = iota
	waiting
	running
)

// Request is one claim on a level's seats. The caller fills in the exported fields.
type Request[Owner any] struct {
	// Flow is a hash. Requests that have the same one share their queues.
	Flow  uint64
	Seats int
	// Deadline ends the wait.
	Deadline time.Time
	Owner    Owner

	level            *Level[Owner]
	queue            *queue[Owner] // nil in a level that does not queue
	phase            phase
	order            uint64
	heapIndex        int
	arrived, started time.Time
}

// Arrived is when the request came to the scheduler.
func (r *Request[Owner]) Arrived() time.Time { return r.arrived }

// Started is when the request got its seats, or zero.
func (r *Request[Owner]) Started() time.Time { return r.started }

// Running reports whether the request holds its seats.
func (r *Request[Owner]) Running() bool { return r.phase == running }

// Observer is told what happens to requests, and must not call the Scheduler.
type Observer[Owner any] interface {
	// Queued reports a request that has to wait, and the length of its queue with it.
	Queued(request *Request[Owner], length int)
	// Settled is called once for each request that was given to Arrive.
	Settled(request *Request[Owner], outcome Outcome, now time.Time)
}

// Scheduler holds the levels and their requests. Owner is the caller's own record of a request.
type Scheduler[Owner any] struct {
	seats     int
	observer  Observer[Owner]
	levels    []*Level[Owner] // by name
	deadlines deadlines[Owner]
	arrivals  uint64
	periodEnd time.Time
}

// New returns a scheduler of that many seats, with no levels.
func New[Owner any](seats int, observer Observer[Owner]) *Scheduler[Owner] {
	return &Scheduler[Owner]{seats: seats, observer: observer}
}

// Levels returns the levels by name, the retired ones that still have requests among them.
func (s *Scheduler[Owner]) Levels() []*Level[Owner] { return s.levels }

// Level returns the level of that name, or nil.
func (s *Scheduler[Owner]) Level(name string) *Level[Owner] {
	if i, found := s.find(name); found {
		return s.levels[i]
	}
	return nil
}

func (s *Scheduler[Owner]) find(name string) (int, bool) {
	return slices.BinarySearchFunc(s.levels, name, func(l *Level[Owner], name string) int {
		return strings.Compare(l.spec.Name, name)
	})
}

// Configure replaces the levels. Requests keep their places: a level that is left out serves those
// that it has, at its last limit, and then goes.
func (s *Scheduler[Owner]) Configure(now time.Time, specs []Spec) {
	s.Advance(now)
	for _, level := range s.levels {
		level.retired = true
	}
	shares := 0
	for _, spec := range specs {
		i, found := s.find(spec.Name)
		if !found {
			s.levels = slices.Insert(s.levels, i, &Level[Owner]{queues: map[int]*queue[Owner]{}})
		}
		s.levels[i].spec, s.levels[i].retired = spec, false
		shares += spec.Shares
	}
	s.dropRetired()
	for _, level := range s.levels {
		if !level.retired {
			level.bounds = level.spec.bounds(s.seats, shares)
		}
	}
	s.rebalance(now)
}

func (s *Scheduler[Owner]) dropRetired() {
	s.levels = slices.DeleteFunc(s.levels, func(l *Level[Owner]) bool { return l.retired && l.waiting+l.running == 0 })
}

// Arrive dispatches, queues or refuses a request.
func (s *Scheduler[Owner]) Arrive(now time.Time, level *Level[Owner], r *Request[Owner]) {
	s.enter(now, level, r)
	switch {
	case level.spec.Exempt || level.waiting == 0 && level.fits(r.Seats):
		level.start(now, r)
		s.settle(now, r, Dispatched)
	case r.queue == nil:
		s.settle(now, r, NoSeat)
	case len(r.queue.waiting) >= level.spec.QueueLength:
		s.settle(now, r, QueueFull)
	default:
		level.enqueue(now, r)
		heap.Push(&s.deadlines, r)
		s.observer.Queued(r, len(r.queue.waiting))
		s.dispatch(now, level)
	}
}

// Resume seats a request that is running already, whatever the limit.
func (s *Scheduler[Owner]) Resume(now time.Time, level *Level[Owner], r *Request[Owner]) {
	s.enter(now, level, r)
	level.start(now, r)
}

// enter counts the request in its level's demand, which may win the level more seats at once.
func (s *Scheduler[Owner]) enter(now time.Time, level *Level[Owner], r *Request[Owner]) {
	s.Advance(now)
	s.arrivals++
	r.level, r.order, r.arrived = level, s.arrivals, now
	demand, before := level.demand()+r.Seats, level.Demand()
	level.peak = max(level.peak, demand)
	if demand > before {
		s.rebalance(now)
	}
	r.queue = level.choose(r.Flow)
}

// Leave gives back what the request holds, be it seats or a place in a queue. It may be repeated.
func (s *Scheduler[Owner]) Leave(now time.Time, r *Request[Owner]) {
	s.Advance(now)
	switch r.phase {
	case waiting:
		s.withdraw(now, r, Cancelled)
	case running:
		r.level.stop(now, r)
	case outside:
		return
	}
	s.dispatch(now, r.level)
	if r.level.retired {
		s.dropRetired()
	}
}

// Advance does what has become due: waits that end, and the return of seats no longer wanted.
func (s *Scheduler[Owner]) Advance(now time.Time) {
	for len(s.deadlines) > 0 && !s.deadlines[0].Deadline.After(now) {
		level := s.deadlines[0].level
		s.withdraw(now, s.deadlines[0], TimedOut)
		s.dispatch(now, level)
	}
	if now.Before(s.periodEnd) {
		return
	}
	skipped := !now.Before(s.periodEnd.Add(demandPeriod))
	for _, level := range s.levels {
		level.lastPeak, level.peak = level.peak, level.demand()
		if skipped {
			level.lastPeak = level.peak
		}
	}
	s.periodEnd = now.Add(demandPeriod)
	s.rebalance(now)
}

// Wake returns when Advance is next needed. With no request waiting it never is.
func (s *Scheduler[Owner]) Wake() (at time.Time, needed bool) {
	if len(s.deadlines) == 0 {
		return time.Time{}, false
	}
	if first := s.deadlines[0].Deadline; first.Before(s.periodEnd) {
		return first, true
	}
	return s.periodEnd, true
}

func (s *Scheduler[Owner]) withdraw(now time.Time, r *Request[Owner], outcome Outcome) {
	heap.Remove(&s.deadlines, r.heapIndex)
	r.level.dequeue(now, r)
	s.settle(now, r, outcome)
}

// dispatch never passes over a request that is too wide for now, or narrow ones could starve it.
func (s *Scheduler[Owner]) dispatch(now time.Time, level *Level[Owner]) {
	for level.waiting > 0 && level.fits(1) {
		r := level.next(now)
		if !level.fits(r.Seats) {
			return
		}
		heap.Remove(&s.deadlines, r.heapIndex)
		level.virtual = max(level.virtual, r.queue.served)
		level.dequeue(now, r)
		level.start(now, r)
		s.settle(now, r, Dispatched)
	}
}

func (s *Scheduler[Owner]) settle(now time.Time, r *Request[Owner], outcome Outcome) {
	r.level.settled[outcome]++
	s.observer.Settled(r, outcome, now)
}
