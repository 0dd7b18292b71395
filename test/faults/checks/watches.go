package checks

import (
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

// view is one watch beside the truth.
type view struct {
	history.Watch
	// delivered is the revisions of its events, without bookmarks.
	delivered []int64
	// owed is the revisions of all known changes in its scope after its start, rising.
	owed []int64
}

func eachWatch(check func(view) error) func(history.History) error {
	return func(h history.History) error {
		changes := h.Changes()
		for _, watch := range h.Watches {
			v := view{Watch: watch}
			for _, event := range watch.Events {
				if !event.Bookmark {
					v.delivered = append(v.delivered, event.Revision)
				}
			}
			for _, change := range changes {
				if change.Revision > watch.After && watch.Covers(change.Key) {
					v.owed = append(v.owed, change.Revision)
				}
			}
			if err := check(v); err != nil {
				return fmt.Errorf("%s %w", describeWatch(watch), err)
			}
		}
		return nil
	}
}

// skipped returns the first owed revision from low to high that was not delivered, or 0.
func (v view) skipped(low, high int64) int64 {
	delivered := slices.Sorted(slices.Values(v.delivered))
	for _, revision := range v.owed {
		if _, found := slices.BinarySearch(delivered, revision); !found && low <= revision && revision <= high {
			return revision
		}
	}
	return 0
}

func order(v view) error {
	for i := 1; i < len(v.delivered); i++ {
		if v.delivered[i] < v.delivered[i-1] {
			return fmt.Errorf("gave revision %d after %d", v.delivered[i], v.delivered[i-1])
		}
	}
	return nil
}

// duplicates relies on each revision being one write of one client.
func duplicates(v view) error {
	seen := map[int64]bool{}
	for _, revision := range v.delivered {
		if seen[revision] {
			return fmt.Errorf("gave revision %d twice", revision)
		}
		seen[revision] = true
	}
	return nil
}

// gaps checks that from its first event to its last, a watch gave the changes in its scope and no others.
func gaps(v view) error {
	for _, event := range v.Events {
		if !event.Bookmark && !v.Covers(event.Key) {
			return fmt.Errorf("gave %s, which it did not select", event.Key)
		}
	}
	if len(v.delivered) == 0 {
		return nil
	}
	if revision := v.skipped(v.delivered[0], slices.Max(v.delivered)); revision != 0 {
		return fmt.Errorf("skipped revision %d", revision)
	}
	return nil
}

// resumption checks that a watch begins with the very next change after the revision that it named.
func resumption(v view) error {
	if len(v.delivered) == 0 {
		return nil
	}
	if earliest := slices.Min(v.delivered); earliest <= v.After {
		return fmt.Errorf("went back to revision %d", earliest)
	}
	if revision := v.skipped(v.After, v.delivered[0]); revision != 0 {
		return fmt.Errorf("began with revision %d instead of %d", v.delivered[0], revision)
	}
	return nil
}

// bookmarks checks that a client could resume from each bookmark, and neither miss nor repeat a change.
func bookmarks(v view) error {
	position, promised := v.After, int64(0)
	for _, event := range v.Events {
		switch {
		case event.Bookmark && event.Revision < position:
			return fmt.Errorf("gave a bookmark of %d when it had reached %d", event.Revision, position)
		case event.Bookmark:
			promised = event.Revision
		case event.Revision <= promised:
			return fmt.Errorf("gave revision %d after a bookmark of %d", event.Revision, promised)
		}
		position = max(position, event.Revision)
	}
	if revision := v.skipped(v.After, promised); revision != 0 {
		return fmt.Errorf("gave a bookmark of %d without revision %d", promised, revision)
	}
	return nil
}

// Expiry checks that a watch gets 410 only when storage may have compacted what it needs. A write
// that the watch had already passed, and that is younger than the retention, proves that it has not.
func Expiry(h history.History) error {
	for _, watch := range h.Watches {
		if watch.Ending != history.Expired {
			continue
		}
		for _, o := range h.Operations {
			if age := watch.Closed - o.Call; o.Acknowledged() && o.Revision <= watch.Position() && age < h.Retention {
				return fmt.Errorf("%s expired at revision %d, when %d was only %s old", describeWatch(watch), watch.Position(), o.Revision, age)
			}
		}
	}
	return nil
}
