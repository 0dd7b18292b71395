package checks

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

// Enough checks that the other checkers had something to judge, and that every host served again
// after the last fault.
func Enough(h history.History) error {
	var shortfalls []error
	need := func(what string, got, least int) {
		if got < least {
			shortfalls = append(shortfalls, fmt.Errorf("only %d %s, and %d are needed", got, what, least))
		}
	}
	need("faults", len(h.Outages), 1)
	for _, kind := range []history.Kind{
		history.Create, history.Replace, history.Append, history.Delete, history.Get, history.List, history.StaleList, history.Discover,
	} {
		need("successes of "+string(kind), h.Count(func(o history.Operation) bool { return o.Kind == kind && o.Outcome == history.Done }), 3)
	}
	need("acknowledged writes", h.Count(history.Operation.Acknowledged), 100)

	var calm time.Duration
	for _, outage := range h.Outages {
		calm = max(calm, outage.End)
	}
	for host := range h.Hosts {
		for _, resource := range []string{history.Accounts, history.Services} {
			need(fmt.Sprintf("writes of %s on host %d after the last fault", resource, host), h.Count(func(o history.Operation) bool {
				return o.Acknowledged() && o.Host == host && o.Call > calm && history.ResourceOf(o.Key) == resource
			}), 3)
		}
	}

	events, bookmarks, resumed := countWatches(h)
	need("watch events", events, 200)
	need("bookmarks", bookmarks, 1)
	need("resumed watches with events", resumed, 3)
	ips, ports := countReuses(h)
	need("cluster IPs given to a second Service", ips, 3)
	need("node ports given to a second Service", ports, 3)
	return errors.Join(shortfalls...)
}

func countWatches(h history.History) (events, bookmarks, resumed int) {
	for _, watch := range h.Watches {
		before := events
		for _, event := range watch.Events {
			if event.Bookmark {
				bookmarks++
			} else {
				events++
			}
		}
		if watch.Resumed && events > before {
			resumed++
		}
	}
	return events, bookmarks, resumed
}

func countReuses(h history.History) (ips, ports int) {
	lastHolder := map[string]string{}
	for _, change := range h.Changes() {
		for _, address := range change.Addresses {
			_, notIP := netip.ParseAddr(address)
			switch holder := lastHolder[address]; {
			case holder == "", holder == change.Key:
			case notIP == nil:
				ips++
			default:
				ports++
			}
			lastHolder[address] = change.Key
		}
	}
	return ips, ports
}
