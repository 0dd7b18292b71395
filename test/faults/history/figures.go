package history

import (
	"cmp"
	"slices"
	"time"
)

// Figures sum up one run, or several.
type Figures struct {
	Runs, Operations, Events int
	// Failed counts operations, Unknown the writes among them that were left in doubt, and Applied
	// those of these that a client later saw.
	Failed, Unknown, Applied int
	// A pause is the longest time in which one host owed answers of the sort, and gave no proper one.
	WritePause, ServicePause, ReadPause time.Duration
}

// Figures measures the history.
func (h History) Figures() Figures {
	seen := h.SeenTokens()
	figures := Figures{
		Runs:         1,
		Operations:   len(h.Operations),
		Failed:       h.Count(Operation.Failed),
		Unknown:      h.Count(func(o Operation) bool { return o.Outcome == Unknown }),
		Applied:      h.Count(func(o Operation) bool { return o.Outcome == Unknown && seen[o.Token] }),
		WritePause:   h.pause(func(o Operation) bool { return o.Kind.Writes() && ResourceOf(o.Key) == Accounts }),
		ServicePause: h.pause(func(o Operation) bool { return o.Kind.Writes() && ResourceOf(o.Key) == Services }),
		ReadPause:    h.pause(func(o Operation) bool { return o.Kind == Get || o.Kind == List }),
	}
	for _, watch := range h.Watches {
		figures.Events += len(watch.Events)
	}
	return figures
}

func (h History) pause(counts func(Operation) bool) time.Duration {
	type moment struct {
		at             time.Duration
		called, served bool
	}
	moments := make([][]moment, h.Hosts)
	for _, o := range h.Operations {
		if counts(o) {
			moments[o.Host] = append(moments[o.Host], moment{at: o.Call, called: true}, moment{at: o.Return, served: o.Outcome != Refused && o.Outcome != Unknown})
		}
	}
	var longest time.Duration
	for _, sequence := range moments {
		slices.SortFunc(sequence, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
		inFlight, wanted, since := 0, false, time.Duration(0)
		for _, m := range sequence {
			switch {
			case m.called:
				if inFlight++; !wanted {
					wanted, since = true, m.at
				}
			case m.served:
				inFlight--
				longest, wanted, since = max(longest, m.at-since), inFlight > 0, m.at
			default:
				inFlight--
			}
		}
	}
	return longest
}

// Plus adds the counts, and keeps the longer pauses.
func (f Figures) Plus(other Figures) Figures {
	return Figures{
		Runs: f.Runs + other.Runs, Operations: f.Operations + other.Operations, Events: f.Events + other.Events,
		Failed: f.Failed + other.Failed, Unknown: f.Unknown + other.Unknown, Applied: f.Applied + other.Applied,
		WritePause:   max(f.WritePause, other.WritePause),
		ServicePause: max(f.ServicePause, other.ServicePause),
		ReadPause:    max(f.ReadPause, other.ReadPause),
	}
}
