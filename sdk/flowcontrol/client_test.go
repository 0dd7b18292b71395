package flowcontrol_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol/flowcontroltest"
	"github.com/bulkhead-project/bulkhead/sdk/hostside"
)

// line is a first-come policy that notes all that it is told.
type line struct {
	mu             sync.Mutex
	seats, running int
	waiting        []*func()
	told           []string
}

func (l *line) Ask(r flowcontrol.Request, decide func(flowcontrol.Decision)) func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.told = append(l.told, "ask "+r.User)
	admitted := false
	admit := func() {
		admitted = true
		l.running++
		decide(flowcontrol.Decision{Admit: true, Headers: []flowcontrol.Header{{Name: "X-Path", Value: r.Path}}})
	}
	l.waiting = append(l.waiting, &admit)
	l.dispatch()
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if admitted {
			l.running--
		}
		l.waiting = slices.DeleteFunc(l.waiting, func(other *func()) bool { return other == &admit })
		l.dispatch()
	}
}

func (l *line) Resume(r flowcontrol.Request) func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.told = append(l.told, "resume "+r.User)
	l.running++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.running--
		l.dispatch()
	}
}

func (l *line) dispatch() {
	for ; len(l.waiting) > 0 && l.running < l.seats; l.waiting = l.waiting[1:] {
		(*l.waiting[0])()
	}
}

func (*line) Dump(name string, query url.Values) ([]byte, bool) {
	return []byte(query.Get("q")), name == "echo"
}

func (l *line) await(t *testing.T, running, waiting int) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d run and %d wait", running, waiting), func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.running == running && len(l.waiting) == waiting
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waiting until " + what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site plays the supervisor.
type site struct {
	*hostside.FlowControlClient
	t       *testing.T
	dir     string
	count   int
	changes atomic.Int32
}

func newSite(t *testing.T) *site {
	dir, err := os.MkdirTemp("", "flow") // A test's own folder has too long a name for a socket.
	must(t, err)
	s := &site{t: t, dir: dir}
	s.FlowControlClient = hostside.DialFlowControl(filepath.Join(dir, "stable"), func(bool) { s.changes.Add(1) })
	t.Cleanup(func() {
		s.Close()
		_ = os.RemoveAll(dir)
	})
	return s
}

func (s *site) serve(controller flowcontrol.Controller) (drain func()) {
	s.count++
	path := filepath.Join(s.dir, fmt.Sprint(s.count))
	listener, err := net.Listen("unix", path)
	must(s.t, err)
	must(s.t, os.Symlink(path, path+".link"))
	must(s.t, os.Rename(path+".link", filepath.Join(s.dir, "stable")))
	ctx, cancel := context.WithCancel(context.Background())
	var served sync.WaitGroup
	served.Go(func() { _ = flowcontrol.ServeListener(ctx, listener, controller) })
	drain = func() {
		cancel()
		served.Wait()
	}
	s.t.Cleanup(drain)
	return drain
}

func (s *site) ask(user string) <-chan *hostside.Ticket {
	answer := make(chan *hostside.Ticket, 1)
	go func() {
		ticket, _ := s.Admit(s.t.Context(), flowcontrol.Request{User: user})
		answer <- ticket
	}()
	return answer
}

func TestTheSuitePassesAPlainQueue(t *testing.T) {
	flowcontroltest.Run(t, flowcontroltest.Subject{
		Seats: 3, New: func(*testing.T) flowcontrol.Controller { return &line{seats: 3} },
	})
}

func TestASuccessorIsToldTheRunningAndThenTheWaitingInOrder(t *testing.T) {
	s, old, next := newSite(t), &line{seats: 2}, &line{seats: 2}
	drain := s.serve(old)
	a, b := <-s.ask("a"), <-s.ask("b")
	c := s.ask("c")
	old.await(t, 2, 1)
	d := s.ask("d")
	old.await(t, 2, 2)

	s.serve(next)
	drain()
	next.await(t, 2, 2)
	old.await(t, 0, 0)
	if want := []string{"resume a", "resume b", "ask c", "ask d"}; !slices.Equal(next.told, want) || len(c)+len(d) > 0 {
		t.Fatalf("told %q with %d admitted, want %q with none", next.told, len(c)+len(d), want)
	}
	a.End()
	a.End()
	(<-c).End()
	(<-d).End()
	b.End()
	next.await(t, 0, 0)
}

func TestTheLimitHoldsThroughReplacementsAndCancellations(t *testing.T) {
	const seats = 3
	s, current := newSite(t), &line{seats: seats}
	drain := s.serve(current)
	var running, served atomic.Int32
	var done atomic.Bool
	var clients sync.WaitGroup
	for i := range 12 {
		clients.Go(func() {
			for round := 0; !done.Load(); round++ {
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Microsecond<<((round+i)%12))
				if ticket, err := s.Admit(ctx, flowcontrol.Request{}); err == nil {
					if running.Add(1) > seats && s.changes.Load() == 0 {
						t.Error("the limit was exceeded")
					}
					time.Sleep(100 * time.Microsecond) // The request's work.
					running.Add(-1)
					served.Add(1)
					ticket.End()
				}
				cancel()
			}
		})
	}
	for range 20 {
		before := served.Load()
		eventually(t, "more are served", func() bool { return served.Load() > before+20 })
		current = &line{seats: seats}
		next := s.serve(current)
		drain()
		drain = next
	}
	done.Store(true)
	clients.Wait()
	(<-s.ask("last")).End()
	current.await(t, 0, 0)
}

func TestRequestsAreAdmittedAndCountedWhileThePluginIsDown(t *testing.T) {
	t.Parallel()
	s, began := newSite(t), time.Now()
	first, second := <-s.ask("a"), <-s.ask("b")
	if !first.Decision.Admit || !second.Decision.Admit || !s.Degraded() || time.Since(began) < 2*time.Second {
		t.Fatalf("after %s: %+v, %+v, degraded %t", time.Since(began), first.Decision, second.Decision, s.Degraded())
	}
	policy := &line{seats: 1}
	s.serve(policy)
	policy.await(t, 2, 0)
	eventually(t, "it has recovered", func() bool { return !s.Degraded() })
	if got := s.changes.Load(); got != 2 {
		t.Errorf("it changed %d times, want 2", got)
	}
}

func TestAFreezeIsToldFromALongWait(t *testing.T) {
	t.Parallel()
	s, policy := newSite(t), &line{seats: 1}
	s.serve(policy)
	<-s.ask("a")
	ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
	defer cancel()
	_, err := s.Admit(ctx, flowcontrol.Request{})
	if !errors.Is(err, context.DeadlineExceeded) || s.changes.Load() != 0 {
		t.Fatalf("a long wait ended with %v, after %d changes", err, s.changes.Load())
	}
	policy.await(t, 1, 0)

	policy.mu.Lock()
	ticket := <-s.ask("b")
	if !ticket.Decision.Admit || !s.Degraded() {
		t.Errorf("a frozen plugin gave %+v, degraded %t", ticket.Decision, s.Degraded())
	}
	policy.mu.Unlock()
	eventually(t, "it has recovered", func() bool { return !s.Degraded() })
	policy.await(t, 2, 0)
}

func TestOddRequestsDoNotBreakTheStream(t *testing.T) {
	s, policy := newSite(t), &line{seats: 9}
	s.serve(policy)
	long := strings.Repeat("x", 1<<20)
	for path, want := range map[string]string{"/a\xff": "/a\uFFFD", long: long} {
		ticket, err := s.Admit(t.Context(), flowcontrol.Request{Path: path, Groups: []string{"\xfe"}})
		must(t, err)
		if headers := ticket.Decision.Headers; len(headers) != 1 || headers[0].Value != want {
			t.Errorf("%.10q came back as %.10q", path, headers)
		}
	}
}

func TestDump(t *testing.T) {
	s := newSite(t)
	s.serve(&line{})
	for name, want := range map[string]bool{"echo": true, "other": false} {
		text, found, err := s.Dump(t.Context(), name, url.Values{"q": {"a&b"}})
		if err != nil || found != want || found && string(text) != "a&b" {
			t.Errorf("%s: %q, %t, %v", name, text, found, err)
		}
	}
}

func TestCloseAdmitsThoseWhoWait(t *testing.T) {
	s, policy := newSite(t), &line{}
	s.serve(policy)
	waiting := s.ask("a")
	policy.await(t, 0, 1)
	s.Close()
	if !(<-waiting).Decision.Admit || !(<-s.ask("b")).Decision.Admit {
		t.Error("a closed client refused a request")
	}
	policy.await(t, 0, 0)
}
