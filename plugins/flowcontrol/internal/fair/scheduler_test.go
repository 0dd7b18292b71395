package fair

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// job is a request that runs for a set time once it is dispatched.
type job struct {
	*Request[*job]
	takes   time.Duration
	outcome Outcome
	settled int
	then    func()
}

// simulation runs a scheduler on a clock that ticks in milliseconds.
type simulation struct {
	*Scheduler[*job]
	now    time.Time
	ending map[time.Time][]*job
	jobs   map[uint64][]*job // by flow
}

func simulate(seats int, specs ...Spec) *simulation {
	s := &simulation{now: time.Unix(0, 0), ending: map[time.Time][]*job{}, jobs: map[uint64][]*job{}}
	s.Scheduler = New[*job](seats, s)
	s.Configure(s.now, specs)
	return s
}

func (*simulation) Queued(*Request[*job], int) {}

func (s *simulation) Settled(r *Request[*job], outcome Outcome, now time.Time) {
	j := r.Owner
	j.outcome = outcome
	j.settled++
	if outcome == Dispatched {
		s.ending[now.Add(j.takes)] = append(s.ending[now.Add(j.takes)], j)
	}
}

func (s *simulation) send(level string, flow uint64, seats int, takes time.Duration) *job {
	j := &job{takes: takes, outcome: outcomes}
	j.Request = &Request[*job]{Flow: flow, Seats: seats, Deadline: s.now.Add(15 * time.Second), Owner: j}
	s.jobs[flow] = append(s.jobs[flow], j)
	s.Arrive(s.now, s.Level(level), j.Request)
	return j
}

// keepBusy is so many clients that each send again as soon as they are served.
func (s *simulation) keepBusy(clients int, level string, flow uint64, seats int, takes time.Duration) {
	for range clients {
		s.send(level, flow, seats, takes).then = func() { s.keepBusy(1, level, flow, seats, takes) }
	}
}

func (s *simulation) run(span time.Duration) {
	for end := s.now.Add(span); s.now.Before(end); {
		s.now = s.now.Add(time.Millisecond)
		if at, needed := s.Wake(); needed && !at.After(s.now) {
			s.Advance(s.now)
		}
		for _, j := range s.ending[s.now] {
			s.Leave(s.now, j.Request)
			if j.then != nil {
				j.then()
			}
		}
		delete(s.ending, s.now)
	}
}

func (s *simulation) seatSeconds(flow uint64) (total float64) {
	for _, j := range s.jobs[flow] {
		if j.outcome == Dispatched {
			total += float64(j.Seats) * j.takes.Seconds()
		}
	}
	return total
}

func queued(name string, shares, lendable int) Spec {
	return Spec{Name: name, Shares: shares, LendablePercent: lendable, Queues: 64, HandSize: 6, QueueLength: 50}
}

func TestAFloodDoesNotHoldUpAnotherUser(t *testing.T) {
	const flooder, other, takes = 1, 2, 100 * time.Millisecond
	s := simulate(4, queued("shared", 1, 0))
	for tick := range 3000 { // 1,000 a second for 30 s, where 40 can be served.
		for range 10 {
			s.send("shared", flooder, 1, takes)
		}
		if tick%25 == 0 {
			s.send("shared", other, 1, takes)
		}
		s.run(10 * time.Millisecond)
	}
	for i, j := range s.jobs[other] {
		if waited := j.Started().Sub(j.Arrived()); j.outcome != Dispatched || waited > 2*takes {
			t.Fatalf("the other user's request %d had outcome %d after %s", i, j.outcome, waited)
		}
	}
	if refused := s.Level("shared").Settled(QueueFull); refused < 28_000 {
		t.Errorf("only %d of the flood were refused", refused)
	}
	if used := s.seatSeconds(flooder) + s.seatSeconds(other); used < 4*30 {
		t.Errorf("seats stood idle: %.1f of 120 seat-seconds were used", used)
	}
}

func TestFlowsGetEqualWorkWhateverTheirRequestsCost(t *testing.T) {
	spec := queued("shared", 1, 0)
	spec.Queues = 100_000
	s := simulate(10, spec)
	s.keepBusy(40, "shared", 1, 1, 5*time.Millisecond)
	s.keepBusy(40, "shared", 2, 1, 200*time.Millisecond)
	s.keepBusy(200, "shared", 3, 3, 20*time.Millisecond)
	s.run(30 * time.Second)
	work := []float64{s.seatSeconds(1), s.seatSeconds(2), s.seatSeconds(3)}
	if slices.Max(work) > 1.3*slices.Min(work) {
		t.Errorf("the flows got %.1f seat-seconds", work)
	}
}

func TestWaitsAreBoundedAndRefusalsHaveTheirReasons(t *testing.T) {
	s := simulate(2, Spec{Name: "queue", Shares: 1, Queues: 1, HandSize: 1, QueueLength: 2},
		Spec{Name: "reject", Shares: 1}, Spec{Name: "exempt", Exempt: true})
	var jobs []*job
	for _, level := range []string{"queue", "queue", "queue", "queue", "reject", "reject", "exempt", "exempt"} {
		jobs = append(jobs, s.send(level, 1, 1, time.Hour))
	}
	s.Leave(s.now, jobs[2].Request)
	s.run(15*time.Second - time.Millisecond)
	if jobs[1].settled != 0 {
		t.Error("a wait ended early")
	}
	s.run(time.Millisecond)
	for i, want := range []Outcome{
		Dispatched, TimedOut, Cancelled, QueueFull, Dispatched, NoSeat, Dispatched, Dispatched,
	} {
		if jobs[i].outcome != want {
			t.Errorf("request %d had outcome %d, want %d", i, jobs[i].outcome, want)
		}
	}
}

func TestLendingAndBorrowing(t *testing.T) {
	capped := queued("capped", 10, 0)
	capped.BorrowingPercent = new(20)
	s := simulate(100, queued("borrower", 30, 0), capped, queued("lender", 60, 50))
	expect := func(when string, want ...int) {
		t.Helper()
		var got []int
		for _, level := range s.Levels() {
			got = append(got, level.Limit())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s the limits are %v, want %v", when, got, want)
		}
	}
	expect("when idle", 30, 10, 60)
	s.keepBusy(100, "capped", 1, 1, time.Second)
	expect("with a limit on borrowing", 30, 12, 58)
	s.keepBusy(100, "borrower", 2, 1, time.Second)
	expect("with all that is lendable lent", 58, 12, 30)
	for range 60 {
		if j := s.send("lender", 3, 1, time.Second); j.outcome != Dispatched {
			t.Fatal("the lender had to wait for its own seats")
		}
	}
	expect("when the lender is busy", 30, 10, 60)
	s.run(3 * demandPeriod)
	expect("when it is idle again", 58, 12, 30)
}

func TestARetiredLevelServesWhatItHas(t *testing.T) {
	s := simulate(1, queued("old", 1, 0))
	s.send("old", 1, 1, time.Second)
	second := s.send("old", 1, 1, time.Second)
	s.Configure(s.now, []Spec{queued("new", 1, 0)})
	s.run(time.Second)
	if second.outcome != Dispatched || !s.Level("old").Retired() {
		t.Errorf("the queued request had outcome %d", second.outcome)
	}
	s.run(time.Second)
	if s.Level("old") != nil {
		t.Error("the level outlived its requests")
	}
}

// randomRun checks the scheduler's books against a plain count of the jobs, and returns when each began.
func randomRun(t *testing.T, seed uint64) (starts []time.Time) {
	random := rand.New(rand.NewPCG(seed, 0))
	names := []string{"a", "b", "c"}
	configuration := func() (specs []Spec) {
		for _, name := range names[:1+random.IntN(3)] {
			specs = append(specs, Spec{Name: name, Shares: random.IntN(4), LendablePercent: random.IntN(101),
				Queues: random.IntN(5), HandSize: 1 + random.IntN(2), QueueLength: 1 + random.IntN(5)})
		}
		return specs
	}
	s := simulate(8, configuration()...)
	var jobs []*job
	for range 500 {
		action, level := random.IntN(20), s.Level(names[random.IntN(3)])
		switch {
		case action == 0:
			s.Configure(s.now, configuration())
		case action < 4 && len(jobs) > 0:
			s.Leave(s.now, jobs[max(0, len(jobs)-1-random.IntN(10))].Request)
		case action < 7:
			s.run(time.Duration(random.IntN(200)) * time.Millisecond)
		case level != nil && !level.Retired():
			jobs = append(jobs, s.send(level.spec.Name, random.Uint64N(4), 1+random.IntN(3),
				time.Duration(1+random.IntN(900))*time.Millisecond))
		}
		for _, level := range s.Levels() {
			var seats [running + 1]int
			for _, j := range jobs {
				if j.level == level {
					seats[j.phase] += j.Seats
				}
			}
			if seats[waiting] != level.waitingSeats || seats[running] != level.runningSeats {
				t.Fatalf("seed %d: the jobs have %v seats, the level %+v", seed, seats, level)
			}
			if level.waiting > 0 && level.fits(3) ||
				level.limit < level.bounds.Lower || level.limit > level.bounds.Upper {
				t.Fatalf("seed %d: seats are idle, or out of bounds: %+v", seed, level)
			}
		}
	}
	s.run(20 * time.Second)
	for _, j := range jobs {
		if j.settled != 1 || j.phase != outside {
			t.Fatalf("seed %d: a job was settled %d times, and is in phase %d", seed, j.settled, j.phase)
		}
		starts = append(starts, j.Started())
	}
	return starts
}

func TestRandomRunsKeepTheBooksAndRepeat(t *testing.T) {
	for seed := range uint64(40) {
		if first, again := randomRun(t, seed), randomRun(t, seed); !slices.Equal(first, again) {
			t.Errorf("seed %d gave two different runs", seed)
		}
	}
}
