package encode

import (
	"container/list"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// A list may push out only entries that have been unused for this long. So one that is larger
	// than the budget keeps its first part, and flushes nothing that others are reading.
	protectedFor = time.Minute
	// Entries unused for this long, those of deleted objects among them, go even if there is room.
	keptFor = 10 * time.Minute
	// entryOverhead is about what the map and the list spend on an entry.
	entryOverhead = 200
)

// Memo holds the bodies of recently read values, and runs of them, within a budget of bytes.
//
// An entry is used only for the revision and fingerprint that a read has just returned, so it can't be
// stale, and nothing invalidates it. A memo that writes kept up to date would miss those of other hosts.
type Memo struct {
	budget int
	now    func() time.Time

	mu      sync.Mutex
	size    int
	entries map[memoKey]*list.Element
	// byUse holds *memoEntry, the most recently used first.
	byUse list.List
}

// memoKey leaves out the revision, so that a new one takes the place of the old.
type memoKey struct {
	// A body has its storage key, and a run the digest of its members' keys.
	key     string
	members uint64
	form    *Form
}

type memoEntry struct {
	memoKey
	version
	body []byte
	run  *run
	used time.Time
}

// version tells a key's values apart. The revision alone would not, once storage has been restored.
type version struct {
	revision    int64
	fingerprint cache.Fingerprint
}

func versionOf(entry store.Entry) version { return version{entry.Revision, entry.Fingerprint()} }

func (e *memoEntry) size() int { return entryOverhead + len(e.key) + cap(e.body) + e.run.footprint() }

// NewMemo returns an empty memo.
func NewMemo(budget int, now func() time.Time) *Memo {
	return &Memo{budget: budget, now: now, entries: map[memoKey]*list.Element{}}
}

// Body returns the body of a value that was asked for by name.
func (m *Memo) Body(form *Form, item storage.Item) ([]byte, error) {
	return m.body(form, store.Entry{Item: item}, 0)
}

// ListedBody returns the body of a listed value, which must not have been omitted.
func (m *Memo) ListedBody(form *Form, entry store.Entry) ([]byte, error) {
	return m.body(form, entry, protectedFor)
}

// body makes room for a new one only from entries that have been unused for at least idle.
func (m *Memo) body(form *Form, entry store.Entry, idle time.Duration) ([]byte, error) {
	key, version := memoKey{key: entry.Key, form: form}, versionOf(entry)
	if body := m.find(key, version); body != nil {
		return body, nil
	}
	body, err := form.entryBody(entry)
	if err == nil {
		m.keep(&memoEntry{memoKey: key, version: version, body: body}, idle)
	}
	return body, err
}

func (m *Memo) find(key memoKey, wanted version) []byte {
	if entry := m.use(key); entry != nil && entry.version == wanted {
		return entry.body
	}
	return nil
}

// use returns the key's entry, or nil. Only its time of use ever changes.
func (m *Memo) use(key memoKey) *memoEntry {
	m.mu.Lock()
	defer m.mu.Unlock()
	element := m.entries[key]
	if element == nil {
		return nil
	}
	entry := element.Value.(*memoEntry)
	entry.used = m.now()
	m.byUse.MoveToFront(element)
	return entry
}

// keep adds entry if room can be made from entries that have been unused for at least idle.
func (m *Memo) keep(entry *memoEntry, idle time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if element := m.entries[entry.memoKey]; element != nil {
		if element.Value.(*memoEntry).revision > entry.revision {
			return false
		}
		m.remove(element)
	}
	entry.used = m.now()
	full := func() bool { return m.size+entry.size() > m.budget }
	for oldest := m.byUse.Back(); oldest != nil; oldest = m.byUse.Back() {
		unused := entry.used.Sub(oldest.Value.(*memoEntry).used)
		if unused < keptFor && (!full() || unused < idle) {
			break
		}
		m.remove(oldest)
	}
	if full() {
		return false
	}
	m.entries[entry.memoKey] = m.byUse.PushFront(entry)
	m.size += entry.size()
	return true
}

func (m *Memo) remove(element *list.Element) {
	entry := m.byUse.Remove(element).(*memoEntry)
	delete(m.entries, entry.memoKey)
	m.size -= entry.size()
}
