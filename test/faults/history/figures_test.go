package history

import (
	"testing"
	"time"
)

func TestAPauseSpansFailuresButNotIdleTime(t *testing.T) {
	get := func(call, returned time.Duration, outcome Outcome) Operation {
		return Operation{Kind: Get, Call: call, Return: returned, Outcome: outcome}
	}
	h := History{Hosts: 1, Operations: []Operation{get(1, 2, Done), get(100, 105, Refused), get(110, 120, Missed), get(115, 130, Done)}}
	if got := h.Figures().ReadPause; got != 20 {
		t.Errorf("the pause is %d, want 20", got)
	}
}
