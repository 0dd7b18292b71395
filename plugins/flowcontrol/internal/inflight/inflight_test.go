package inflight

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol/flowcontroltest"
)

func TestContract(t *testing.T) {
	for verb, seats := range map[string]int{"list": 3, "patch": 2} {
		flowcontroltest.Run(t, flowcontroltest.Subject{
			New:     func(*testing.T) flowcontrol.Controller { return New(3, 2, prometheus.NewRegistry()) },
			Request: flowcontrol.Request{Verb: verb},
			Seats:   seats,
		})
	}
}

func TestWhatIsCounted(t *testing.T) {
	c := New(1, 0, prometheus.NewRegistry())
	for i, step := range []struct {
		request flowcontrol.Request
		admit   bool
	}{
		{flowcontrol.Request{Verb: "watch", LongRunning: true}, true},
		{flowcontrol.Request{Verb: "get"}, true},
		{flowcontrol.Request{Verb: "list"}, false},
		{flowcontrol.Request{Verb: "get", Subresource: "log", LongRunning: true}, true},
		{flowcontrol.Request{Verb: "get", Groups: []string{"system:masters"}}, true},
		{flowcontrol.Request{Verb: "create"}, true},
		{flowcontrol.Request{Verb: "delete"}, true},
	} {
		var admitted bool
		c.Ask(step.request, func(d flowcontrol.Decision) { admitted = d.Admit })
		if admitted != step.admit {
			t.Errorf("step %d: admitted is %t", i, admitted)
		}
	}
	reads, writes := testutil.ToFloat64(c.readOnly.highWater), testutil.ToFloat64(c.mutating.highWater)
	if reads != 1 || writes != 2 {
		t.Errorf("the high-water marks are %v and %v", reads, writes)
	}
}
