package suite_test

import (
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol/flowcontroltest"
)

const seats = 3

// counter is a policy that refuses whatever it has no seat for.
type counter struct {
	flaw    string
	running int
}

func (c *counter) Ask(_ flowcontrol.Request, decide func(flowcontrol.Decision)) (end func()) {
	admit := c.running < seats || c.flaw == "has a seat too many" && c.running == seats
	decide(flowcontrol.Decision{Admit: admit})
	switch {
	case admit:
		c.running++
	case c.flaw != "frees a seat for a refusal":
		return nil
	}
	if c.flaw == "never frees a seat" {
		return nil
	}
	return func() { c.running-- }
}

func (c *counter) Resume(flowcontrol.Request) (end func()) {
	if c.flaw == "ignores resumed requests" {
		return nil
	}
	c.running++
	return func() { c.running-- }
}

func runFlowControlSuite(t *testing.T, flaw string) {
	flowcontroltest.Run(t, flowcontroltest.Subject{
		Seats: seats, New: func(*testing.T) flowcontrol.Controller { return &counter{flaw: flaw} },
	})
}

func TestTheFlowControlSuitePassesNoFlaw(t *testing.T) { runFlowControlSuite(t, "") }

func TestTheFlowControlSuiteRejects(t *testing.T) {
	rejects(t, runFlowControlSuite,
		flaw{"has a seat too many", "KeepsItsLimit", "admitted beside 3 others"},
		flaw{"frees a seat for a refusal", "KeepsItsLimit", "admitted beside 3 others"},
		flaw{"ignores resumed requests", "CountsResumedRequests", "admitted beside 3 others"},
		flaw{"never frees a seat", "LeaksNoSeat", "within the limit was not admitted"},
	)
}
