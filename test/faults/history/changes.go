package history

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// Sightings yields every version that any client was shown, as often as it was.
func (h History) Sightings() iter.Seq[Object] {
	return func(yield func(Object) bool) {
		for _, operation := range h.Operations {
			for _, object := range operation.Objects {
				if !yield(object) {
					return
				}
			}
		}
		for _, watch := range h.Watches {
			for _, event := range watch.Events {
				if !event.Bookmark && !yield(event.Object) {
					return
				}
			}
		}
	}
}

// Changes returns the commits that are known to have happened, by rising revision. They come from
// answers as well as events, so a write that every watch has skipped is still among them.
func (h History) Changes() []Object {
	byRevision := map[int64]Object{}
	for object := range h.Sightings() {
		if _, found := byRevision[object.Revision]; !found {
			byRevision[object.Revision] = object
		}
	}
	return slices.SortedFunc(maps.Values(byRevision), func(a, b Object) int { return cmp.Compare(a.Revision, b.Revision) })
}

// SeenTokens returns the tokens of the writes that are known to have been applied.
func (h History) SeenTokens() map[string]bool {
	seen := map[string]bool{}
	for _, change := range h.Changes() {
		for _, token := range change.Tokens() {
			seen[token] = true
		}
	}
	return seen
}

// Count returns how many operations match.
func (h History) Count(matches func(Operation) bool) int {
	count := 0
	for _, operation := range h.Operations {
		if matches(operation) {
			count++
		}
	}
	return count
}
