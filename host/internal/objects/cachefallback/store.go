// Package cachefallback reads from the cache plugin where it can, and from storage where it can't.
//
// Callers never learn which: both give what storage held at a revision, so a range or a watch that
// one breaks off is continued by the other. No read waits for the cache to come back.
package cachefallback

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Store is a storage.Store with further reads that prefer the cache. Outside Use, they read storage.
type Store struct {
	storage.Store
	// known is the latest revision that storage has told this host of.
	known atomic.Int64

	mu sync.Mutex
	// uptime is the latest, or nil. changed is closed and replaced whenever one begins.
	uptime  *uptime
	changed chan struct{}
	// expected is the time until which the cache is expected back soon.
	expected time.Time
}

// New returns a store with no cache yet.
func New(backend storage.Store) *Store {
	return &Store{Store: backend, changed: make(chan struct{})}
}

// Revision implements storage.Store.
func (s *Store) Revision(ctx context.Context) (int64, error) {
	before := s.known.Load()
	revision, err := s.Store.Revision(ctx)
	if err == nil && revision < before {
		s.known.Store(revision) // Storage has lost its data.
	}
	s.note(revision)
	return revision, err
}

// Commit implements storage.Store.
func (s *Store) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	outcome, err := s.Store.Commit(ctx, write)
	s.note(outcome.Revision)
	return outcome, err
}

func (s *Store) note(revision int64) {
	for known := s.known.Load(); known < revision && !s.known.CompareAndSwap(known, revision); {
		known = s.known.Load()
	}
}

// reached reports whether storage has revision. The cache is asked for no other, so that it never
// has cause to wait long, and "too large" is always storage's word.
func (s *Store) reached(ctx context.Context, revision int64) bool {
	if revision <= s.known.Load() {
		return true
	}
	current, err := s.Revision(ctx)
	return err == nil && revision <= current
}
