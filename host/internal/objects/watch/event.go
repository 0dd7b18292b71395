package watch

import (
	"slices"
	"sync"

	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Describe decodes a stored value for selectors.
type Describe func(storage.Item) (Attributes, error)

// event is one storage event, shared by all the watchers that it concerns.
type event struct {
	revision int64
	key      string
	// next and previous are nil where the key was absent.
	next, previous *Version
	// audience is how many cursors the feed queued it for. Feed.mu guards it.
	audience int
}

func newEvent(source storage.Event) *event {
	e := &event{revision: source.Revision, key: source.Key}
	if !source.Deleted {
		e.next = &Version{Item: storage.Item{Key: source.Key, Value: source.Value, Revision: source.Revision}}
	}
	if source.PreviousRevision != 0 {
		// A watcher is shown the old value under the revision that took it away.
		e.previous = &Version{Item: storage.Item{Key: source.Key, Value: source.Previous, Revision: source.Revision}}
	}
	return e
}

// eventOverhead stands for the structures around an event, so that tiny ones are bounded too.
const eventOverhead = 512

func (e *event) size() int {
	size := eventOverhead
	for _, version := range e.versions() {
		if version != nil {
			size += len(version.Value)
		}
	}
	return size
}

func (e *event) versions() [2]*Version { return [2]*Version{e.next, e.previous} }

// Change is an event as one watcher sees it.
type Change struct {
	Type   apiwatch.EventType
	Object *Version
	event  *event
}

// seenThrough returns the change that filter makes of the event: an object that enters the
// selection is added, and one that leaves it is deleted.
func (e *event) seenThrough(filter *Filter, describe Describe) (Change, bool) {
	if !filter.covers(e.key) {
		return Change{}, false
	}
	return e.change(e.next.selectedBy(filter, describe), e.previous.selectedBy(filter, describe))
}

// Refine narrows changes by a selection that is too slow for the feed to make.
func Refine(changes []Change, selects func(*Version) (bool, error)) ([]Change, error) {
	var refined []Change
	for _, change := range changes {
		var selected [2]bool
		for i, version := range change.event.versions() {
			if version == nil {
				continue
			}
			var err error
			if selected[i], err = selects(version); err != nil {
				return nil, err
			}
		}
		if narrowed, ok := change.event.change(selected[0], selected[1]); ok {
			refined = append(refined, narrowed)
		}
	}
	return refined, nil
}

// Rejudge is Refine for the changes that a filter which needs values has let through unread.
func Rejudge(changes []Change, selects func(*Version) (bool, error)) ([]Change, error) {
	unread := func(change Change) bool {
		next, previous := change.event.next, change.event.previous
		return next != nil && next.unreadable || previous != nil && previous.unreadable
	}
	if !slices.ContainsFunc(changes, unread) {
		return changes, nil
	}
	return Refine(changes, selects)
}

func (e *event) change(is, was bool) (Change, bool) {
	switch {
	case is && was:
		return Change{Type: apiwatch.Modified, Object: e.next, event: e}, true
	case is:
		return Change{Type: apiwatch.Added, Object: e.next, event: e}, true
	case was:
		return Change{Type: apiwatch.Deleted, Object: e.previous, event: e}, true
	}
	return Change{}, false
}

// Version is one stored value, with what has been worked out about it so far. All watchers of an
// event share it, so a value is decoded once and encoded once for each representation, however many they are.
type Version struct {
	storage.Item

	described  sync.Once
	attributes Attributes
	unreadable bool

	mu        sync.Mutex
	encodings []encoding
}

// Encoder writes stored values in one representation. Equal encoders must give equal bytes.
type Encoder interface {
	Encode(storage.Item) ([]byte, error)
}

type encoding struct {
	encoder Encoder
	data    []byte
}

// Encoded returns the value in encoder's representation, encoding it for the first watcher only.
func (v *Version) Encoded(encoder Encoder) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, known := range v.encodings {
		if known.encoder == encoder {
			return known.data, nil
		}
	}
	data, err := encoder.Encode(v.Item)
	if err == nil {
		v.encodings = append(v.encodings, encoding{encoder, data})
	}
	return data, err
}

func (v *Version) describe(describe Describe) {
	v.described.Do(func() {
		attributes, err := describe(v.Item)
		v.attributes, v.unreadable = attributes, err != nil
	})
}

// selectedBy counts an unreadable value as selected: its watcher then fails on it, by name, where
// skipping it could be a silent gap.
func (v *Version) selectedBy(filter *Filter, describe Describe) bool {
	if v == nil || !filter.NeedsValues() {
		return v != nil
	}
	v.describe(describe)
	return v.unreadable || filter.Matches(v.attributes)
}
