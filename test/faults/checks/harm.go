package checks

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

// FailedRequests checks that a request failed only if it was in flight on a host during a fault that
// may fail its sort, and that it was told so.
func FailedRequests(h history.History) error {
	var unexcused []history.Operation
	for _, o := range h.Operations {
		if o.Failed() && (!saysOutage(o) || !excused(h, o.Host, harmOf(o), o.Call, o.Return)) {
			unexcused = append(unexcused, o)
		}
	}
	if len(unexcused) > 0 {
		return fmt.Errorf("no fault excuses %d failures, of which the first is %s", len(unexcused), describe(unexcused[0]))
	}
	return nil
}

func saysOutage(failed history.Operation) bool {
	switch failed.Code {
	case 0, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	// An answer that follows a retry is a proper one.
	return strings.Contains(failed.Error, "storage is full") || failed.Outcome == history.Missed || failed.Outcome == history.Declined
}

func harmOf(failed history.Operation) history.Harm {
	switch {
	case !failed.Kind.Writes():
		return history.FailsRequests
	case history.ResourceOf(failed.Key) == history.Services:
		return history.FailsServiceWrites
	}
	return history.FailsWrites
}

// Connections checks that only the end of a host closes a connection or a watch.
func Connections(h history.History) error {
	type pair struct{ client, host int }
	previous := map[pair]time.Duration{}
	for _, dial := range h.Dials {
		since, again := previous[pair{dial.Client, dial.Host}]
		if again && !excused(h, dial.Host, history.ClosesConnections, since, dial.At) {
			return fmt.Errorf("client %d had to connect to host %d again at %s", dial.Client, dial.Host, dial.At)
		}
		previous[pair{dial.Client, dial.Host}] = dial.At
	}
	needs := map[history.Ending]history.Harm{history.Unopened: history.FailsRequests, history.Broken: history.ClosesConnections}
	for _, watch := range h.Watches {
		if harm, harmed := needs[watch.Ending]; harmed && !excused(h, watch.Host, harm, watch.Opened, watch.Closed) {
			return fmt.Errorf("%s was %s at %s: %s", describeWatch(watch), watch.Ending, watch.Closed, watch.Error)
		}
	}
	return nil
}

func excused(h history.History, host int, harm history.Harm, from, to time.Duration) bool {
	return slices.ContainsFunc(h.Outages, func(outage history.Outage) bool {
		return outage.Host == host && outage.Harm >= harm && from <= outage.End && outage.Begin <= to
	})
}
