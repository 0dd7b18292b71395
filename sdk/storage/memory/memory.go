// Package memory is the storage contract in its plainest form: all in one process's memory. Use it
// to test a plugin that reads or writes storage.
package memory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// pageBytes bounds a page, and a batch of more than one revision.
	pageBytes = 1 << 20
	// itemOverhead bounds the number of tiny items in one of them.
	itemOverhead = 256
)

// Store implements storage.Store. History is kept until it is compacted.
type Store struct {
	mu                  sync.Mutex
	revision, compacted int64
	// keys holds each key's events, oldest first, from the one in force at compacted on.
	keys btree.Map[string, []*storage.Event]
	// log holds every event after compacted, in order.
	log []*storage.Event
	// changed is closed and replaced whenever the revision moves.
	changed chan struct{}

	expiries map[string]time.Time
	// used is the size of the events in keys.
	used int64
}

// New returns an empty store, at revision 1.
func New() *Store {
	return &Store{revision: 1, changed: make(chan struct{}), expiries: map[string]time.Time{}}
}

// at returns the item that a key's events leave in force at revision.
func at(key string, events []*storage.Event, revision int64) storage.Item {
	if count := upTo(events, revision); count > 0 && !events[count-1].Deleted {
		return storage.Item{Key: key, Value: events[count-1].Value, Revision: events[count-1].Revision}
	}
	return storage.Item{Key: key}
}

// upTo counts the events at or before revision.
func upTo(events []*storage.Event, revision int64) int {
	count, _ := slices.BinarySearchFunc(events, revision, func(event *storage.Event, revision int64) int {
		return cmp.Or(cmp.Compare(event.Revision, revision), -1)
	})
	return count
}

func (s *Store) current(key string) storage.Item {
	events, _ := s.keys.Get(key)
	return at(key, events, s.revision)
}

// Get implements storage.Store.
func (s *Store) Get(ctx context.Context, key string) (storage.Item, int64, error) {
	if key == "" {
		return storage.Item{}, 0, fmt.Errorf("%w: the key is empty", storage.ErrInvalid)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current(key), s.revision, ctx.Err()
}

// Revision implements storage.Store.
func (s *Store) Revision(ctx context.Context) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revision, ctx.Err()
}

// Range implements storage.Store. The lock is held for one page at a time.
func (s *Store) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	for ctx.Err() == nil {
		page, more, err := s.page(request)
		if err == nil {
			err = yield(page)
		}
		if err != nil || !more {
			return err
		}
		request.Span, request.Revision = request.Span.After(page.Items[len(page.Items)-1].Key), page.Revision
		if request.Limit > 0 {
			request.Limit -= int64(len(page.Items))
		}
	}
	return ctx.Err()
}

func (s *Store) page(request storage.RangeRequest) (page storage.Page, more bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	page.Revision = cmp.Or(request.Revision, s.revision)
	if page.Revision > s.revision {
		return page, false, storage.ErrFutureRevision
	}
	if page.Revision < s.compacted {
		return page, false, storage.ErrCompacted
	}
	size := 0
	s.keys.Ascend(request.Span.Start, func(key string, events []*storage.Event) bool {
		item := at(key, events, page.Revision)
		switch {
		case !request.Span.Contains(key):
			return false
		case item.Revision == 0:
		case request.Limit > 0 && int64(len(page.Items)) == request.Limit:
			page.Remaining++
		case size >= pageBytes:
			more = true
		default:
			page.Items, size = append(page.Items, item), size+itemOverhead+len(item.Value)
		}
		return !more
	})
	return page, more, nil
}

// Commit implements storage.Store.
func (s *Store) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	switch {
	case ctx.Err() != nil:
		return storage.Outcome{}, ctx.Err()
	case write.Key == "", write.Delete && write.IfRevision <= 0:
		return storage.Outcome{}, fmt.Errorf("%w: a write needs a key, and a delete a revision too", storage.ErrInvalid)
	case len(write.Value) > storage.MaxValueBytes:
		return storage.Outcome{}, fmt.Errorf("%w: the limit is %d bytes", storage.ErrTooLarge, storage.MaxValueBytes)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.current(write.Key)
	guardFailed := write.Guard.Key != "" && s.current(write.Guard.Key).Revision != write.Guard.Revision
	if guardFailed || current.Revision != write.IfRevision {
		return storage.Outcome{Revision: s.revision, Current: current, GuardFailed: guardFailed}, nil
	}
	s.advance(s.revision + 1)
	s.record(current, write.Value, write.Delete)
	if write.TTL > 0 && !write.Delete {
		s.expireAfter(write.Key, write.TTL)
	}
	return storage.Outcome{Committed: true, Revision: s.revision}, nil
}

func (s *Store) advance(revision int64) {
	s.revision = revision
	close(s.changed)
	s.changed = make(chan struct{})
}

// record replaces previous, at the current revision.
func (s *Store) record(previous storage.Item, value []byte, deleted bool) {
	event := &storage.Event{
		Key: previous.Key, Revision: s.revision, Deleted: deleted,
		Previous: previous.Value, PreviousRevision: previous.Revision,
	}
	if !deleted {
		event.Value = value
	}
	events, _ := s.keys.Get(event.Key)
	s.keys.Set(event.Key, append(events, event))
	s.log = append(s.log, event)
	s.used += sizeOf(event)
	delete(s.expiries, event.Key)
}

// Compact implements storage.Store.
func (s *Store) Compact(_ context.Context, revision int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision > s.revision {
		return storage.ErrFutureRevision
	}
	s.compact(revision)
	return nil
}

func (s *Store) compact(revision int64) {
	count := upTo(s.log, revision)
	for _, event := range s.log[:count] {
		event.Previous = nil
		events, _ := s.keys.Get(event.Key)
		forgotten := upTo(events, event.Revision-1)
		if event.Deleted {
			forgotten++
		}
		for _, old := range events[:forgotten] {
			s.used -= sizeOf(old)
		}
		clear(events[:forgotten])
		if forgotten == len(events) {
			s.keys.Delete(event.Key)
		} else {
			s.keys.Set(event.Key, events[forgotten:])
		}
	}
	s.log, s.compacted = slices.Clone(s.log[count:]), max(s.compacted, revision)
}

// RaiseRevision implements storage.Store.
func (s *Store) RaiseRevision(_ context.Context, revision int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(max(s.revision, revision))
	s.compact(revision)
	return nil
}
