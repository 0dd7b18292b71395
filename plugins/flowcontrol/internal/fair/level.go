package fair

import (
	"math/rand/v2"
	"slices"
	"time"
)

// DispatchCharge is the least that a seat costs, in seconds. It makes queues take turns even when
// many seats come free in the same instant.
const DispatchCharge = 0.001

// Spec is a priority level's configuration.
type Spec struct {
	Name string
	// Exempt levels never refuse or queue. Their demand only leaves fewer seats to borrow.
	Exempt          bool
	Shares          int
	LendablePercent int
	// BorrowingPercent is nil for no limit.
	BorrowingPercent *int
	// Queues is 0 for a level that refuses what it can't run at once.
	Queues, HandSize, QueueLength int
}

// Level is a priority level.
//
// While requests wait, each queue is charged for the seats that it holds, second by second, and
// the queue that has been served least goes next. So no guess at a request's duration is needed. A
// queue that had nothing waiting joins at the mark of the last dispatch: it can't save up, and it
// is ahead of every backlog. Debts are forgotten when nothing waits, since they then harmed nobody.
type Level[Owner any] struct {
	spec    Spec
	bounds  Bounds
	limit   int
	retired bool

	// queues holds those in use or in debt, since a level may have millions.
	queues  map[int]*queue[Owner]
	virtual float64
	charged time.Time

	waiting, waitingSeats int
	running, runningSeats int
	// peak is the highest demand of this period, and lastPeak of the one before.
	peak, lastPeak int
	settled        [outcomes]int
}

type queue[Owner any] struct {
	index                 int
	waiting               []*Request[Owner]
	waitingSeats          int
	running, runningSeats int
	served                float64 // in seat-seconds
}

func (l *Level[Owner]) demand() int { return l.waitingSeats + l.runningSeats }

// fits lets a level that has nothing running run one request of any width, so that none is stuck.
func (l *Level[Owner]) fits(seats int) bool {
	return l.running == 0 || l.runningSeats+seats <= l.limit
}

// choose deals the flow its hand, always the same one, and picks the least loaded queue in it. Two
// flows seldom have the whole hand in common, so a flood leaves the others some queue of their own.
func (l *Level[Owner]) choose(flow uint64) *queue[Owner] {
	if l.spec.Queues == 0 {
		return nil
	}
	var dealer rand.PCG
	dealer.Seed(flow, flow)
	var best *queue[Owner]
	hand := make([]int, 0, 16)
	for len(hand) < min(l.spec.HandSize, l.spec.Queues) {
		index := int(dealer.Uint64() % uint64(l.spec.Queues))
		if slices.Contains(hand, index) {
			continue
		}
		hand = append(hand, index)
		q := l.queues[index]
		if q == nil {
			return &queue[Owner]{index: index}
		}
		if best == nil || q.lighter(best) {
			best = q
		}
	}
	return best
}

func (q *queue[Owner]) lighter(other *queue[Owner]) bool {
	if len(q.waiting) != len(other.waiting) {
		return len(q.waiting) < len(other.waiting)
	}
	return q.served < other.served
}

// charge must precede every change to the seats that a queue holds.
func (l *Level[Owner]) charge(now time.Time) {
	elapsed := now.Sub(l.charged).Seconds()
	l.charged = now
	if l.waiting == 0 || elapsed == 0 {
		return
	}
	for _, q := range l.queues {
		q.served += float64(q.runningSeats) * elapsed
		l.forget(q)
	}
}

func (l *Level[Owner]) forget(q *queue[Owner]) {
	if q.running+len(q.waiting) == 0 && (l.waiting == 0 || q.served <= l.virtual) {
		delete(l.queues, q.index)
	}
}

func (l *Level[Owner]) enqueue(now time.Time, r *Request[Owner]) {
	l.charge(now)
	if l.waiting == 0 {
		l.virtual = 0
		for _, q := range l.queues {
			q.served = 0
			l.forget(q)
		}
	}
	q := r.queue
	if len(q.waiting) == 0 {
		q.served = max(q.served, l.virtual)
	}
	l.queues[q.index] = q
	q.waiting = append(q.waiting, r)
	q.waitingSeats += r.Seats
	l.waiting++
	l.waitingSeats += r.Seats
	r.phase = waiting
}

func (l *Level[Owner]) dequeue(now time.Time, r *Request[Owner]) {
	l.charge(now)
	q := r.queue
	i := slices.Index(q.waiting, r)
	q.waiting = slices.Delete(q.waiting, i, i+1)
	q.waitingSeats -= r.Seats
	l.waiting--
	l.waitingSeats -= r.Seats
	r.phase = outside
}

// next returns the head of the least served queue. Ties go by arrival, never by the map's order.
func (l *Level[Owner]) next(now time.Time) *Request[Owner] {
	l.charge(now)
	var best *queue[Owner]
	for _, q := range l.queues {
		if len(q.waiting) > 0 && (best == nil || q.served < best.served ||
			q.served == best.served && q.waiting[0].order < best.waiting[0].order) {
			best = q
		}
	}
	return best.waiting[0]
}

func (l *Level[Owner]) start(now time.Time, r *Request[Owner]) {
	l.charge(now)
	l.running++
	l.runningSeats += r.Seats
	r.phase, r.started = running, now
	if q := r.queue; q != nil {
		l.queues[q.index] = q
		q.running++
		q.runningSeats += r.Seats
		q.served += DispatchCharge * float64(r.Seats)
	}
}

func (l *Level[Owner]) stop(now time.Time, r *Request[Owner]) {
	l.charge(now)
	l.running--
	l.runningSeats -= r.Seats
	r.phase = outside
	if q := r.queue; q != nil {
		q.running--
		q.runningSeats -= r.Seats
		l.forget(q)
	}
}
