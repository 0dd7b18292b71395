package memory

import (
	"context"
	"maps"
	"slices"
	"time"
)

// expiryStep gathers keys that expire close together into one revision.
const expiryStep = 500 * time.Millisecond

func (s *Store) expireAfter(key string, ttl time.Duration) {
	due := time.Now().Add(ttl + expiryStep).Truncate(expiryStep)
	s.expiries[key] = due
	time.AfterFunc(time.Until(due), func() { s.expire(key, due) })
}

// expire removes every key that is due by the time key is, unless key was written again since.
func (s *Store) expire(key string, due time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.expiries[key].Equal(due) {
		return
	}
	s.advance(s.revision + 1)
	for _, key := range slices.Sorted(maps.Keys(s.expiries)) {
		if !s.expiries[key].After(due) {
			s.record(s.current(key), nil, true)
		}
	}
}

// TimeToLive implements storage.Store.
func (s *Store) TimeToLive(ctx context.Context, key string) (time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	due, expires := s.expiries[key]
	if !expires {
		return 0, ctx.Err()
	}
	// A key that is still there has some time left, however late its removal is.
	return max(time.Until(due), time.Millisecond), ctx.Err()
}
