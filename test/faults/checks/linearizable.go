package checks

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

// searchLimit bounds the search for one key's order.
const searchLimit = time.Minute

// Linearizable checks that writes and current reads took effect one at a time, each between its call
// and its return. So no acknowledged write was lost, and no refused one applied. Keys are checked
// apart, which is enough: linearizability composes.
func Linearizable(h history.History) error { return linearizable(h, searchLimit) }

func linearizable(h history.History, limit time.Duration) error {
	seen, keys := h.SeenTokens(), byKey(h)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		// Each doubt multiplies the search, so first try whether those that left no trace never happened.
		likely := slices.DeleteFunc(slices.Clone(keys[key]), func(o history.Operation) bool {
			return o.Outcome == history.Unknown && o.Token != "" && !seen[o.Token]
		})
		result := search(likely, limit)
		if result != porcupine.Ok && len(likely) < len(keys[key]) {
			result = search(keys[key], limit)
		}
		switch result {
		case porcupine.Illegal:
			return fmt.Errorf("no order explains the %d operations on %s", len(keys[key]), key)
		case porcupine.Unknown:
			return fmt.Errorf("found no order for the %d operations on %s within %s", len(keys[key]), key, limit)
		}
	}
	return nil
}

func search(operations []history.Operation, limit time.Duration) porcupine.CheckResult {
	steps := []porcupine.Operation{{Input: &history.Operation{Kind: finish}, Call: math.MaxInt64 - 2, Return: math.MaxInt64 - 1}}
	for i, o := range operations {
		step := porcupine.Operation{Input: &operations[i], Call: int64(o.Call), Return: int64(o.Return)}
		if o.Outcome == history.Unknown {
			step.Return = math.MaxInt64
		}
		steps = append(steps, step)
	}
	return porcupine.CheckOperationsTimeout(model, steps, limit)
}

// byKey sorts out the operations that say something about a key that clients write.
func byKey(h history.History) map[string][]history.Operation {
	keys := map[string][]history.Operation{}
	for _, o := range h.Operations {
		if o.Kind.Writes() {
			keys[o.Key] = nil
		}
	}
	for _, o := range h.Operations {
		_, written := keys[o.Key]
		switch {
		case o.Outcome == history.Refused, o.Outcome == history.Declined:
		case o.Kind == history.List:
			for key := range keys {
				if history.ResourceOf(key) == o.Key {
					keys[key] = append(keys[key], asGet(o, key))
				}
			}
		case written:
			keys[o.Key] = append(keys[o.Key], o)
		}
	}
	return keys
}

func asGet(list history.Operation, key string) history.Operation {
	get := history.Operation{Kind: history.Get, Key: key, Call: list.Call, Return: list.Return, Outcome: history.Missed}
	if i := slices.IndexFunc(list.Objects, func(object history.Object) bool { return object.Key == key }); i >= 0 {
		get.Outcome, get.Objects = history.Done, list.Objects[i:i+1]
	}
	return get
}
