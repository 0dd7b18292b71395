package checks

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

// Revisions checks that a revision means the same to every client, and that revisions follow real
// time over all keys and hosts.
func Revisions(h history.History) error {
	first := map[int64]history.Object{}
	for object := range h.Sightings() {
		if earlier, found := first[object.Revision]; !found {
			first[object.Revision] = object
		} else if !earlier.Equal(object) {
			return fmt.Errorf("revision %d is both %+v and %+v", object.Revision, earlier, object)
		}
	}

	byCall := slices.DeleteFunc(slices.Clone(h.Operations), func(o history.Operation) bool { return o.Outcome != history.Done })
	byReturn := slices.Clone(byCall)
	slices.SortFunc(byCall, func(a, b history.Operation) int { return cmp.Compare(a.Call, b.Call) })
	slices.SortFunc(byReturn, func(a, b history.Operation) int { return cmp.Compare(a.Return, b.Return) })
	var highest history.Operation
	for _, o := range byCall {
		for ; byReturn[0].Return < o.Call; byReturn = byReturn[1:] {
			if byReturn[0].Revision > highest.Revision {
				highest = byReturn[0]
			}
		}
		if o.Kind.Writes() && o.Revision <= highest.Revision || o.Kind == history.List && o.Revision < highest.Revision {
			return fmt.Errorf("%s has revision %d, though %s had %d", describe(o), o.Revision, describe(highest), highest.Revision)
		}
	}
	return nil
}

// Snapshots checks that every list, stale or not, is what storage held at the revision that it names.
func Snapshots(h history.History) error {
	lists := slices.DeleteFunc(slices.Clone(h.Operations), func(o history.Operation) bool {
		return o.Outcome != history.Done || o.Kind != history.List && o.Kind != history.StaleList
	})
	slices.SortFunc(lists, func(a, b history.Operation) int { return cmp.Compare(a.Revision, b.Revision) })
	changes, held := h.Changes(), map[string]int64{}
	for _, list := range lists {
		for ; len(changes) > 0 && changes[0].Revision <= list.Revision; changes = changes[1:] {
			if held[changes[0].Key] = changes[0].Revision; changes[0].Deleted {
				delete(held, changes[0].Key)
			}
		}
		listed := map[string]bool{}
		for _, object := range list.Objects {
			if listed[object.Key] || held[object.Key] != object.Revision {
				return fmt.Errorf("%s at revision %d should not have %+v", describe(list), list.Revision, object)
			}
			listed[object.Key] = true
		}
		for key := range held {
			if history.ResourceOf(key) == list.Key && !listed[key] {
				return fmt.Errorf("%s at revision %d lacks %s", describe(list), list.Revision, key)
			}
		}
	}
	return nil
}

// AppliedOnce checks that no write was applied twice, and none whose client was told that it failed.
// A version's last token names the write that made it.
func AppliedOnce(h history.History) error {
	writes := map[string]history.Operation{}
	for _, o := range h.Operations {
		writes[o.Token] = o
	}
	applied := map[string]int64{}
	for _, change := range h.Changes() {
		tokens := change.Tokens()
		if change.Deleted || len(tokens) == 0 {
			continue
		}
		token := tokens[len(tokens)-1]
		write, sent := writes[token]
		switch {
		case !sent:
			return fmt.Errorf("no client wrote %+v", change)
		case applied[token] != 0, slices.Contains(tokens[:len(tokens)-1], token):
			return fmt.Errorf("%s was applied again at revision %d", describe(write), change.Revision)
		case write.Outcome != history.Done && write.Outcome != history.Unknown:
			return fmt.Errorf("%s was applied at revision %d", describe(write), change.Revision)
		}
		applied[token] = change.Revision
	}
	return nil
}
