package history

import (
	"slices"
	"time"
)

// Figures sum up one run, or several.
type Figures struct {
	Runs, Operations, Events int
	// Failed counts operations, Unknown the writes among them that were left in doubt, and Applied
	// those of these that a client later saw.
	Failed, Unknown, Applied int
	// A pause is the longest time in which one host gave no proper answer of the sort.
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
	answers := make([][]time.Duration, h.Hosts)
	for _, operation := range h.Operations {
		if counts(operation) && operation.Outcome != Refused && operation.Outcome != Unknown {
			answers[operation.Host] = append(answers[operation.Host], operation.Return)
		}
	}
	var longest time.Duration
	for _, times := range answers {
		slices.Sort(times)
		for i := 1; i < len(times); i++ {
			longest = max(longest, times[i]-times[i-1])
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
