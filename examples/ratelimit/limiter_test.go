package main

import (
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol/flowcontroltest"
)

func TestContract(t *testing.T) {
	flowcontroltest.Run(t, flowcontroltest.Subject{
		New: func(*testing.T) flowcontrol.Controller {
			return newLimiter(config{PerSecond: 1, Burst: 2}, time.Now)
		},
		Request: flowcontrol.Request{User: "alice", Verb: "get", Path: "/version"},
	})
}

func TestEachUserHasABucket(t *testing.T) {
	now := time.Unix(0, 0)
	l := newLimiter(config{PerSecond: 2, Burst: 2}, func() time.Time { return now })
	for i, step := range []struct {
		after time.Duration
		user  string
		wait  time.Duration
	}{
		{0, "alice", 0}, {0, "alice", 0}, {0, "alice", 500 * time.Millisecond}, {0, "bob", 0},
		{250 * time.Millisecond, "alice", 250 * time.Millisecond}, {250 * time.Millisecond, "alice", 0},
	} {
		now = now.Add(step.after)
		if wait := l.take(flowcontrol.Request{User: step.user}); wait != step.wait {
			t.Errorf("step %d: wait %s, want %s", i, wait, step.wait)
		}
	}
	if err := l.forgetIdle(t.Context()); err != nil || len(l.buckets) != 1 {
		t.Errorf("kept %v, error %v; want only alice", l.buckets, err)
	}
}
