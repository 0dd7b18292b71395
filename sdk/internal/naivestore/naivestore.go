// Package naivestore is the storage contract in its plainest form: a log of events, replayed for
// every read. Tests compare real stores with it.
package naivestore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	pageItems = 100
	// expiryDelay gathers keys that are due at about the same time into one revision.
	expiryDelay = 200 * time.Millisecond
)

// Store is a storage.Store in memory.
type Store struct {
	mu        sync.Mutex
	revision  int64
	compacted int64
	log       []storage.Event
	expiry    map[string]time.Time
	changed   chan struct{} // closed and replaced whenever a watcher should look again
}

// New returns an empty store at a revision.
func New(revision int64) *Store {
	return &Store{revision: revision, expiry: map[string]time.Time{}, changed: make(chan struct{})}
}

func (s *Store) item(key string) storage.Item {
	for _, event := range slices.Backward(s.log) {
		if event.Key == key && event.Deleted {
			break
		}
		if event.Key == key {
			return storage.Item{Key: key, Value: event.Value, Revision: event.Revision}
		}
	}
	return storage.Item{Key: key}
}

func (s *Store) notify() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Store) record(event storage.Event) {
	previous := s.item(event.Key)
	event.Revision, event.Previous, event.PreviousRevision = s.revision, previous.Value, previous.Revision
	s.log = append(s.log, event)
	delete(s.expiry, event.Key)
	s.notify()
}

// Get implements storage.Store.
func (s *Store) Get(_ context.Context, key string) (storage.Item, int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.item(key), s.revision, nil
}

// Revision implements storage.Store.
func (s *Store) Revision(context.Context) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revision, nil
}

// Range implements storage.Store.
func (s *Store) Range(_ context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	s.mu.Lock()
	log, revision, compacted := s.log, s.revision, s.compacted
	s.mu.Unlock()
	switch {
	case request.Revision > revision:
		return storage.ErrFutureRevision
	case request.Revision != 0 && request.Revision < compacted:
		return storage.ErrCompacted
	case request.Revision != 0:
		revision = request.Revision
	}
	state := map[string]storage.Item{}
	for _, event := range log {
		if event.Revision <= revision && request.Span.Contains(event.Key) {
			state[event.Key] = storage.Item{Key: event.Key, Value: event.Value, Revision: event.Revision}
			if event.Deleted {
				delete(state, event.Key)
			}
		}
	}
	var items []storage.Item
	for _, key := range slices.Sorted(maps.Keys(state)) {
		if request.Limit == 0 || int64(len(items)) < request.Limit {
			items = append(items, state[key])
		}
	}
	for page := range slices.Chunk(items, pageItems) {
		if err := yield(storage.Page{Revision: revision, Items: page}); err != nil {
			return err
		}
	}
	return yield(storage.Page{Revision: revision, Remaining: int64(len(state) - len(items))})
}

// Commit implements storage.Store.
func (s *Store) Commit(_ context.Context, write storage.Write) (storage.Outcome, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.item(write.Key)
	guardFailed := write.Guard.Key != "" && s.item(write.Guard.Key).Revision != write.Guard.Revision
	if guardFailed || current.Revision != write.IfRevision {
		return storage.Outcome{Revision: s.revision, Current: current, GuardFailed: guardFailed}, nil
	}
	s.revision++
	if write.Delete {
		s.record(storage.Event{Key: write.Key, Deleted: true})
	} else {
		s.record(storage.Event{Key: write.Key, Value: write.Value})
		if write.TTL > 0 {
			s.expiry[write.Key] = time.Now().Add(write.TTL)
			time.AfterFunc(write.TTL+expiryDelay, s.expire)
		}
	}
	return storage.Outcome{Committed: true, Revision: s.revision}, nil
}

func (s *Store) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.revision + 1
	for key, due := range s.expiry {
		if time.Now().After(due) {
			s.revision = next
			s.record(storage.Event{Key: key, Deleted: true})
		}
	}
}

// TimeToLive implements storage.Store.
func (s *Store) TimeToLive(_ context.Context, key string) (time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if due, ok := s.expiry[key]; ok {
		return max(time.Until(due), 1), nil
	}
	return 0, nil
}

// Compact implements storage.Store.
func (s *Store) Compact(_ context.Context, revision int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision > s.revision {
		return storage.ErrFutureRevision
	}
	s.compacted = max(s.compacted, revision)
	return nil
}

// RaiseRevision implements storage.Store.
func (s *Store) RaiseRevision(_ context.Context, revision int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revision, s.compacted = max(s.revision, revision), max(s.compacted, revision)
	s.notify()
	return nil
}
