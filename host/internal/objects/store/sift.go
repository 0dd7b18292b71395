package store

import (
	"context"
	"errors"
	"sync"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/watch"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
)

// A cache can't judge a sealed value, and opening all of them for each selector would make Helm's list
// of one release cost as much as that of all. So the host remembers what selectors see of each value,
// asks the cache for fingerprints alone, and fetches only the values that are new or selected.
//
// As in the memo of bodies, an entry counts only for the revision and fingerprint that a read has just
// returned, so nothing has to invalidate it.

const (
	// attributesBudget holds those of some 40,000 of Helm's Secrets.
	attributesBudget = 48 << 20
	// These are about what the maps spend on an entry and on each of its labels and fields.
	attributesOverhead, pairOverhead = 700, 40
	// siftBytes bounds the values that are fetched at once.
	siftBytes = 2 << 20
)

// attributesMemo serves all the collections of a store.
type attributesMemo struct {
	mu      sync.RWMutex
	budget  int
	size    int
	entries map[string]*remembered
}

type remembered struct {
	// collection tells apart the versions of a custom resource, which have other fields.
	collection  uint64
	revision    int64
	fingerprint cache.Fingerprint
	attributes  watch.Attributes
	size        int
}

// recall needs mu.
func (m *attributesMemo) recall(c *Collection, entry *Entry) *remembered {
	known := m.entries[entry.Key]
	if known == nil || known.collection != c.id || known.revision != entry.Revision ||
		known.fingerprint != entry.Fingerprint() {
		return nil
	}
	return known
}

// remember makes room at random. Dropping the oldest would leave nothing for a list that is over the budget.
func (m *attributesMemo) remember(c *Collection, entry Entry, attributes watch.Attributes) {
	next := &remembered{c.id, entry.Revision, entry.Fingerprint(), attributes, attributesOverhead + len(entry.Key)}
	for _, pairs := range []map[string]string{attributes.Labels, attributes.Fields} {
		for name, value := range pairs {
			next.size += pairOverhead + len(name) + len(value)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if earlier := m.entries[entry.Key]; earlier != nil {
		m.size -= earlier.size
	}
	m.entries[entry.Key], m.size = next, m.size+next.size
	for key, other := range m.entries {
		if m.size <= m.budget {
			break
		}
		delete(m.entries, key)
		m.size -= other.size
	}
}

// sifts reports whether the host has to judge every item, and should remember what it saw.
func (l *Listing) sifts() bool {
	_, remote := l.collection.kind.Codec.(RemoteCodec)
	return l.filter.NeedsValues() && !remote && l.collection.sealer.Seals(l.collection.prefix)
}

// candidate is an entry that is selected, or has yet to be judged.
type candidate struct {
	Entry
	judged bool
}

// sift calls visit for the page's selected items. passed is how many items came before the page.
func (l *Listing) sift(ctx context.Context, page cache.Page, passed int, visit func(Entry) error) error {
	candidates := l.candidates(page, passed)
	for len(candidates) > 0 {
		var lacking []*Entry
		count := 0
		for size := 0; count < len(candidates) && size < siftBytes; count++ {
			if next := &candidates[count]; !next.judged || !l.omitsValues {
				lacking, size = append(lacking, &next.Entry), size+next.Size()
			}
		}
		if err := l.Fill(ctx, lacking); err != nil {
			return err
		}
		for i, next := range candidates[:count] {
			entry, selected, err := l.judge(next)
			if selected {
				err = visit(entry)
			}
			if err != nil {
				return err
			}
			candidates[i] = candidate{}
		}
		candidates = candidates[count:]
	}
	return nil
}

func (l *Listing) candidates(page cache.Page, passed int) (candidates []candidate) {
	memo := l.collection.attributesMemo
	memo.mu.RLock()
	defer memo.mu.RUnlock()
	for i, item := range page.Items {
		entry := Entry{Item: item.Item, omitted: item.Skimmed, readAt: page.Revision, ordinal: passed + i}
		if known := memo.recall(l.collection, &entry); known == nil || l.filter.Matches(known.attributes) {
			candidates = append(candidates, candidate{entry, known != nil})
		}
	}
	return candidates
}

func (l *Listing) judge(next candidate) (Entry, bool, error) {
	if next.judged {
		return next.Entry, true, nil
	}
	object, err := l.collection.Decode(next.Item)
	if err != nil {
		_, unreadable := errors.AsType[*UnreadableError](err)
		if unreadable && l.visitsUnreadable {
			return next.Entry, true, nil
		}
		return Entry{}, false, err
	}
	attributes, err := l.collection.attributes(object)
	if err != nil {
		return Entry{}, false, err
	}
	l.collection.attributesMemo.remember(l.collection, next.Entry, attributes)
	return Entry{Item: next.Item, decoded: object}, l.filter.Matches(attributes), nil
}
