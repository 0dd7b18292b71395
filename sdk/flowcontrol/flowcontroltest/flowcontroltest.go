// Package flowcontroltest checks that a flowcontrol.Controller keeps the contract.
package flowcontroltest

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
)

const (
	// timeout bounds a wait that must end. Only a failing test spends it.
	timeout = 30 * time.Second
	// quiet is how long a request that must not be admitted is watched.
	quiet = 50 * time.Millisecond
)

// Subject is the policy under test.
type Subject struct {
	// New returns a Controller that has seen no request.
	New func(t *testing.T) flowcontrol.Controller
	// Request is one that a new Controller admits, and that is subject to its limits.
	Request flowcontrol.Request
	// Seats is how many such requests may run at once. It is 0 for a policy that limits something
	// else, such as their rate, and the checks of seats are then left out.
	Seats int
}

// Run runs every check as a subtest.
func Run(t *testing.T, subject Subject) {
	check := func(name string, body func(*host)) {
		t.Run(name, func(t *testing.T) { body(&host{T: t, Subject: subject, controller: subject.New(t)}) })
	}
	check("AdmitsTheFirstRequest", func(h *host) { h.mustAdmit(h.ask(h.Request)).end() })
	check("DecidesAnyRequest", decidesAnyRequest)
	check("DecidesAllOfAFlood", decidesAllOfAFlood)
	if subject.Seats == 0 {
		return
	}
	check("KeepsItsLimit", hasAllItsSeats)
	check("CountsResumedRequests", countsResumedRequests)
	check("LeaksNoSeat", leaksNoSeat)
}

type host struct {
	*testing.T
	Subject
	controller flowcontrol.Controller
}

type call struct {
	decided  chan struct{}
	decision atomic.Pointer[flowcontrol.Decision]
	end      func()
}

// promptly fails the test if a call to the Controller blocks.
func (h *host) promptly(what string, work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
	case <-time.After(timeout):
		h.Fatalf("%s blocked", what)
	}
}

func (h *host) ending(end func()) func() {
	return func() {
		if end != nil {
			h.promptly("an end function", end)
		}
	}
}

func (h *host) ask(request flowcontrol.Request) *call {
	c := &call{decided: make(chan struct{})}
	request.Received = time.Now()
	h.promptly("Ask", func() {
		c.end = h.ending(h.controller.Ask(request, func(decision flowcontrol.Decision) {
			if c.decision.CompareAndSwap(nil, &decision) {
				close(c.decided)
			}
		}))
	})
	return c
}

func (h *host) resume() (end func()) {
	request := h.Request
	request.Received = time.Now().Add(-time.Hour)
	h.promptly("Resume", func() { end = h.ending(h.controller.Resume(request)) })
	return end
}

func (c *call) await(limit time.Duration) (decided, admitted bool) {
	select {
	case <-c.decided:
		return true, c.decision.Load().Admit
	case <-time.After(limit):
		return false, false
	}
}

func (h *host) mustAdmit(c *call) *call {
	h.Helper()
	if decided, admitted := c.await(timeout); !admitted {
		h.Fatalf("a request within the limit was not admitted (decided: %t)", decided)
	}
	return c
}

func (h *host) mustBeFull() {
	h.Helper()
	extra := h.ask(h.Request)
	if _, admitted := extra.await(quiet); admitted {
		h.Fatalf("a request was admitted beside %d others", h.Seats)
	}
	extra.end()
}

func decidesAnyRequest(h *host) {
	for _, request := range []flowcontrol.Request{
		{},
		{User: "system:anonymous", Groups: []string{"system:unauthenticated"}, Verb: "options", Path: "*"},
		{User: "a\x00\n\"b", Groups: []string{""}, Verb: "get", Path: "/" + strings.Repeat("é", 1<<16)},
		{User: "a", Verb: "list", Resource: "pods", ExpectedBytes: 1 << 50, Timeout: time.Minute},
		{User: "a", Verb: "watch", Resource: "pods", LongRunning: true},
		{
			User: "a", Verb: "create", Resource: "pods", Subresource: "exec",
			Namespace: "n", Name: "p", LongRunning: true,
		},
	} {
		c := h.ask(request)
		if decided, _ := c.await(timeout); !decided {
			h.Errorf("%q %.20q got no decision, with nothing else in flight", request.Verb, request.Path)
		}
		c.end()
	}
}

// decidesAllOfAFlood ends each request as soon as it is decided, so none has a reason to be left waiting.
func decidesAllOfAFlood(h *host) {
	var calls []*call
	for range 100 + h.Seats {
		calls = append(calls, h.ask(h.Request))
	}
	for deadline := time.Now().Add(timeout); len(calls) > 0; {
		if time.Now().After(deadline) {
			h.Fatalf("%d requests are still waiting, and none is running", len(calls))
		}
		calls[0].await(time.Millisecond)
		calls = slices.DeleteFunc(calls, func(c *call) bool {
			decided := c.decision.Load() != nil
			if decided {
				c.end()
			}
			return decided
		})
	}
}

func hasAllItsSeats(h *host) {
	var running []*call
	for range h.Seats {
		running = append(running, h.mustAdmit(h.ask(h.Request)))
	}
	h.mustBeFull()
	running[0].end()
	running[0] = h.mustAdmit(h.ask(h.Request))
	h.mustBeFull()
	for _, c := range running {
		c.end()
	}
}

func countsResumedRequests(h *host) {
	var ends []func()
	for range h.Seats + 1 {
		ends = append(ends, h.resume())
	}
	h.mustBeFull()
	ends[0]()
	h.mustBeFull()
	for _, end := range ends[1:] {
		end()
	}
	hasAllItsSeats(h)
}

// leaksNoSeat ends requests in every state: running, resumed, waiting, refused and just admitted.
func leaksNoSeat(h *host) {
	random := rand.New(rand.NewPCG(1, 2))
	var ends []func()
	for range 2000 {
		i := random.IntN(2*h.Seats + 8)
		switch {
		case i < len(ends):
			ends[i]()
			ends = slices.Delete(ends, i, i+1)
		case random.IntN(10) == 0:
			ends = append(ends, h.resume())
		default:
			ends = append(ends, h.ask(h.Request).end)
		}
	}
	for _, end := range ends {
		end()
	}
	hasAllItsSeats(h)
}
