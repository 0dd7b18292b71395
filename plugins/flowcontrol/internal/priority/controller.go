// Package priority is the priority-and-fairness policy. It classifies requests by FlowSchema, and
// gives the scheduler of package fair a lock, a clock and metrics.
package priority

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/fair"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
)

const (
	// A request waits for a quarter of its timeout, so that it is left time to run.
	waitFraction = 4
	defaultWait  = 15 * time.Second
	longestWait  = time.Minute

	// A list takes a seat for each bytesPerSeat. It is streamed, so its cost stops rising early.
	bytesPerSeat = 100_000
	widestList   = 10
	// widestPercent bounds a request by the seats of its level.
	widestPercent = 15
)

// Controller implements flowcontrol.Controller and flowcontrol.Dumper.
type Controller struct {
	metrics *metrics

	mu        sync.Mutex
	scheduler *fair.Scheduler[*call]
	routes    []*route // in the order that they are tried
	catchAll  *route
	calls     map[*call]struct{}
	pressure  map[string]*pressure // by level
	alarm     *time.Timer
	alarmAt   time.Time // zero if no alarm is set
}

// call is a request that a level has taken.
type call struct {
	claim   fair.Request[*call]
	request flowcontrol.Request
	route   *route
	decide  func(flowcontrol.Decision)
	queued  bool
}

// New returns a Controller of that many seats. It needs Configure before its first request.
func New(seats int, registry prometheus.Registerer) *Controller {
	c := &Controller{metrics: newMetrics(registry), calls: map[*call]struct{}{}, pressure: map[string]*pressure{}}
	c.scheduler = fair.New[*call](seats, observer{c})
	registry.MustRegister(prometheus.CollectorFunc(c.collectLevels))
	return c
}

// Ask implements flowcontrol.Controller.
func (c *Controller) Ask(request flowcontrol.Request, decide func(flowcontrol.Decision)) func() {
	if !takesSeats(&request) {
		decide(flowcontrol.Decision{Admit: true})
		return nil
	}
	c.mu.Lock()
	defer c.unlock()
	call := c.newCall(request)
	call.decide = decide
	call.route.metrics.estimatedSeats.Observe(float64(call.claim.Seats))
	c.scheduler.Arrive(time.Now(), call.route.level, &call.claim)
	return func() { c.end(call) }
}

// Resume implements flowcontrol.Controller.
func (c *Controller) Resume(request flowcontrol.Request) func() {
	if !takesSeats(&request) {
		return nil
	}
	c.mu.Lock()
	defer c.unlock()
	call := c.newCall(request)
	c.scheduler.Resume(time.Now(), call.route.level, &call.claim)
	call.route.metrics.running.add(1, call.claim.Seats)
	return func() { c.end(call) }
}

func takesSeats(r *flowcontrol.Request) bool { return !r.LongRunning || r.Verb == "watch" }

func (c *Controller) newCall(request flowcontrol.Request) *call {
	route := c.classify(&request)
	if route.metrics == nil {
		route.metrics = c.metrics.of(route.level.Spec().Name, route.schema.Name)
	}
	wait := defaultWait
	if request.Timeout > 0 {
		wait = min(request.Timeout/waitFraction, longestWait)
	}
	made := &call{request: request, route: route}
	made.claim = fair.Request[*call]{
		Flow:     flowHash(route.schema.Name, distinguisher(route.schema, &request)),
		Seats:    width(request.ExpectedBytes, route.level),
		Deadline: request.Received.Add(wait),
		Owner:    made,
	}
	c.calls[made] = struct{}{}
	return made
}

// width is narrow enough for one request from each queue of a hand to run at once.
func width(bytes int64, level *fair.Level[*call]) int {
	seats := int(min((bytes+bytesPerSeat-1)/bytesPerSeat, widestList))
	if spec, nominal := level.Spec(), level.Bounds().Nominal; !spec.Exempt {
		seats = min(seats, (nominal*widestPercent+99)/100, nominal/max(spec.HandSize, 1))
	}
	return max(seats, 1)
}

func (c *Controller) end(call *call) {
	c.mu.Lock()
	defer c.unlock()
	now := time.Now()
	c.scheduler.Advance(now) // First, since it may dispatch this very request.
	if call.claim.Running() {
		call.route.metrics.finished(call, now.Sub(call.claim.Started()))
	}
	c.scheduler.Leave(now, &call.claim)
	delete(c.calls, call)
}

// unlock first sets the alarm that the scheduler needs. One that rings early does no harm.
func (c *Controller) unlock() {
	defer c.mu.Unlock()
	at, needed := c.scheduler.Wake()
	if !needed || !c.alarmAt.IsZero() && !at.Before(c.alarmAt) {
		return
	}
	if c.alarm != nil {
		c.alarm.Stop()
	}
	c.alarmAt, c.alarm = at, time.AfterFunc(time.Until(at), c.ring)
}

func (c *Controller) ring() {
	c.mu.Lock()
	defer c.unlock()
	c.alarmAt = time.Time{}
	c.scheduler.Advance(time.Now())
}

// observer turns the scheduler's events, which come under the lock, into decisions.
type observer struct{ *Controller }

func (observer) Queued(claim *fair.Request[*call], length int) {
	call := claim.Owner
	call.queued = true
	call.route.metrics.waiting.add(1, claim.Seats)
	call.route.metrics.queueLength.Observe(float64(length))
}

func (o observer) Settled(claim *fair.Request[*call], outcome fair.Outcome, now time.Time) {
	call := claim.Owner
	call.route.metrics.settled(call, outcome, now.Sub(claim.Arrived()))
	switch outcome {
	case fair.Dispatched:
		call.decide(flowcontrol.Decision{Admit: true, Headers: call.route.headers})
	case fair.Cancelled:
	default:
		level := call.route.level.Spec().Name
		if o.pressure[level] == nil {
			o.pressure[level] = &pressure{}
		}
		call.decide(flowcontrol.Decision{RetryAfter: o.pressure[level].refuse(now), Headers: call.route.headers})
	}
}
