package checks

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

const (
	a, b   = "serviceaccounts/a", "serviceaccounts/b"
	s1, s2 = "services/s1", "services/s2"
)

type (
	operations = []history.Operation
	watches    = []history.Watch
)

// done is a success that takes from at until at+1.
func done(at time.Duration, kind history.Kind, key string, revision int64, value string, addresses ...string) history.Operation {
	object := history.Object{Key: key, Revision: revision, Value: value, Addresses: addresses, Deleted: kind == history.Delete}
	o := history.Operation{Kind: kind, Key: key, Call: at, Return: at + 1, Outcome: history.Done, Revision: revision, Objects: []history.Object{object}}
	if kind.Writes() && kind != history.Delete {
		o.Token = value[strings.LastIndex(value, " ")+1:]
	}
	return o
}

func failed(at time.Duration, kind history.Kind, key, token string, outcome history.Outcome) history.Operation {
	return history.Operation{Kind: kind, Key: key, Token: token, Call: at, Return: at + 1, Outcome: outcome}
}

func list(at time.Duration, kind history.Kind, revision int64, writes ...history.Operation) history.Operation {
	o := history.Operation{Kind: kind, Key: history.Accounts, Call: at, Return: at + 1, Outcome: history.Done, Revision: revision}
	for _, write := range writes {
		o.Objects = append(o.Objects, write.Objects...)
	}
	return o
}

func replacing(revision int64, o history.Operation) history.Operation {
	o.IfRevision = revision
	return o
}

// writes have the revisions 1 to 4.
var writes = operations{
	done(10, history.Create, a, 1, "w"), done(20, history.Append, a, 2, "w x"), done(30, history.Create, b, 3, "y"), done(40, history.Append, a, 4, "w x z"),
}

func then(more ...history.Operation) history.History {
	return history.History{Operations: slices.Concat(writes, more)}
}

// watching gives those of writes. A negative revision stands for a bookmark.
func watching(scope string, after int64, revisions ...int64) history.History {
	watch := history.Watch{Scope: scope, After: after}
	for _, revision := range revisions {
		if revision < 0 {
			watch.Events = append(watch.Events, history.Event{Bookmark: true, Object: history.Object{Revision: -revision}})
		} else {
			watch.Events = append(watch.Events, history.Event{Object: writes[revision-1].Objects[0]})
		}
	}
	return history.History{Operations: writes, Watches: watches{watch}}
}

func during(harm history.Harm, h history.History) history.History {
	h.Outages = []history.Outage{{Harm: harm, Begin: 50, End: 60}}
	return h
}

func ended(ending history.Ending, retention time.Duration) history.History {
	h := watching(a, 0, 1, 2)
	h.Watches[0].Ending, h.Watches[0].Closed, h.Retention = ending, 55, retention
	return h
}

var (
	doubt    = failed(50, history.Append, a, "u", history.Unknown)
	redialed = history.History{Dials: []history.Dial{{At: 1}, {At: 70}}}
	service  = done(50, history.Create, s1, 5, "s", "10.0.0.2", "30000")
	retried  = history.Operation{Kind: history.Discover, Outcome: history.Done, Call: 50, Return: 51, Retries: 1}
)

var good = map[string]history.History{
	"reads":                      then(done(50, history.Get, a, 4, "w x z"), list(60, history.List, 9, writes[2], writes[3]), list(70, history.StaleList, 2, writes[1])),
	"a read during a write":      then(done(40, history.Get, a, 2, "w x")),
	"a doubt that never applied": during(history.FailsWrites, then(doubt, done(70, history.Get, a, 4, "w x z"))),
	"a doubt that applied late":  during(history.FailsWrites, then(doubt, done(70, history.Get, a, 4, "w x z"), done(80, history.Get, a, 5, "w x z u"))),
	"a doubt that only a miss shows": during(history.FailsWrites,
		then(doubt, replacing(4, failed(70, history.Replace, a, "v", history.Missed)))),
	"a whole watch":         watching(history.Accounts, 0, 1, 2, -2, 3, 4, -9),
	"a selective watch":     watching(a, 1, 2, -3, 4),
	"a watch that was left": watching(history.Accounts, 1, 2),
	"an old watch expires":  ended(history.Expired, 30),
	"a host's end":          during(history.ClosesConnections, ended(history.Broken, 0)),
	"a host's return":       during(history.ClosesConnections, redialed),
	"reuse": then(service, done(60, history.Delete, s1, 6, "s", "10.0.0.2", "30000"),
		done(70, history.Create, s2, 7, "t", "10.0.0.2", "30000")),
}

var bad = map[string]map[string]history.History{
	"enough traffic": {"a few writes": during(history.Harmless, then()), "nothing": {}},
	"linearizable": {
		"a stale get":             then(done(50, history.Get, a, 2, "w x")),
		"a stale list":            then(list(50, history.List, 4, writes[1], writes[2])),
		"a lost create":           then(failed(50, history.Get, b, "", history.Missed)),
		"a lost update":           then(done(50, history.Append, a, 5, "w x v")),
		"a second create":         then(done(50, history.Create, b, 5, "v")),
		"a broken precondition":   then(replacing(2, done(50, history.Replace, a, 5, "v"))),
		"a false conflict":        then(replacing(4, failed(50, history.Replace, a, "v", history.Missed))),
		"a doubt that was undone": then(doubt, done(70, history.Get, a, 5, "w x z u"), done(80, history.Get, a, 4, "w x z")),
		"a doubt before its call": then(done(45, history.Get, a, 5, "w x z u"), doubt),
		"a refusal that applied":  then(failed(50, history.Delete, b, "", history.Refused), failed(60, history.Get, b, "", history.Missed)),
	},
	"revisions": {
		"two meanings":        then(done(5, history.Create, s1, 1, "s")),
		"a write in the past": {Operations: operations{done(10, history.Create, a, 2, "w"), done(20, history.Create, b, 1, "x")}},
		"a list in the past":  then(service, list(60, history.List, 4, writes[2], writes[3])),
	},
	"snapshots": {
		"an old version": then(list(50, history.StaleList, 4, writes[1], writes[2])),
		"a missing key":  then(list(50, history.StaleList, 4, writes[3])),
		"a repeated key": then(list(50, history.StaleList, 1, writes[0], writes[0])),
	},
	"applied once": {
		"a patch twice": then(doubt, done(70, history.Get, a, 6, "w x z u u")),
		"again after a replace": then(doubt, done(60, history.Get, a, 5, "w x z u"),
			replacing(5, done(70, history.Replace, a, 6, "v")), done(80, history.Get, a, 7, "v u")),
		"a refused write": then(failed(50, history.Append, a, "u", history.Refused), done(70, history.Get, a, 5, "w x z u")),
		"nobody's write":  then(done(70, history.Get, a, 5, "w x z u")),
	},
	"watch order":      {"a swap": watching(history.Accounts, 0, 1, 3, 2, 4)},
	"watch duplicates": {"a repeat": watching(history.Accounts, 0, 1, 2, 2, 3)},
	"watch gaps":       {"a skip": watching(history.Accounts, 0, 1, 2, 4), "an unselected key": watching(a, 0, 1, 2, 3, 4)},
	"watch resumption": {"too late": watching(history.Accounts, 1, 3, 4), "too early": watching(history.Accounts, 2, 2, 3)},
	"watch bookmarks": {
		"ahead of an event": watching(history.Accounts, 0, 1, -2, 2),
		"over a change":     watching(a, 0, 1, -3),
		"backwards":         watching(history.Accounts, 0, 1, 2, -1),
	},
	"watch expiry": {"too soon": ended(history.Expired, 40)},
	"unique addresses": {
		"a cluster IP": then(service, done(60, history.Create, s2, 6, "t", "10.0.0.2", "30001")),
		"a node port, for one revision": then(service, done(60, history.Create, s2, 6, "t", "10.0.0.3", "30000"),
			done(70, history.Delete, s1, 7, "s", "10.0.0.2", "30000")),
	},
	"failed requests": {
		"under a harmless fault":      during(history.Harmless, then(doubt)),
		"not through the allocator":   during(history.FailsServiceWrites, then(doubt)),
		"told something else":         during(history.FailsWrites, then(history.Operation{Kind: history.Delete, Key: a, Call: 50, Return: 51, Outcome: history.Refused, Code: 401})),
		"a read":                      during(history.FailsWrites, then(failed(50, history.Get, a, "", history.Refused))),
		"hidden by client-go":         during(history.FailsWrites, then(retried)),
		"called after the fault":      during(history.FailsWrites, then(failed(61, history.Append, a, "u", history.Unknown))),
		"on a host that was not hurt": during(history.FailsWrites, then(history.Operation{Host: 1, Kind: history.Delete, Key: a, Call: 50, Return: 51, Outcome: history.Unknown})),
	},
	"connections": {
		"a second dial":     during(history.FailsRequests, redialed),
		"a broken watch":    during(history.FailsRequests, ended(history.Broken, 0)),
		"an unopened watch": during(history.FailsWrites, ended(history.Unopened, 0)),
	},
}

func TestEveryCheckerRejectsBadHistories(t *testing.T) {
	for _, checker := range All {
		if len(bad[checker.Name]) == 0 {
			t.Errorf("%s has no bad history", checker.Name)
		}
		for name, h := range bad[checker.Name] {
			if checker.Check(h) == nil {
				t.Errorf("%s accepted %s", checker.Name, name)
			}
		}
	}
}

func TestCheckersAcceptGoodHistories(t *testing.T) {
	for _, checker := range All[1:] { // These are all too short for the first.
		for name, h := range good {
			if err := checker.Check(h); err != nil {
				t.Errorf("%s rejected %s: %v", checker.Name, name, err)
			}
		}
	}
}

func TestSearchThatTimesOutIsNoPass(t *testing.T) {
	h := then(done(70, history.Get, a, 2, "w x"))
	for i := range 30 {
		h.Operations = append(h.Operations, failed(50, history.Append, a, fmt.Sprint("u", i), history.Unknown))
	}
	if err := linearizable(h, 20*time.Millisecond); err == nil || !strings.Contains(err.Error(), "within 20ms") {
		t.Errorf("got %v, want a time-out", err)
	}
}
