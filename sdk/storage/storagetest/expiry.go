package storagetest

import (
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/internal/suite"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// wantTimeToLive allows for a slow test below, and for a store that rounds up above.
func (s *session) wantTimeToLive(key string, want time.Duration) {
	s.Helper()
	got, err := s.store.TimeToLive(s.Ctx, key)
	s.Must(err)
	if got < want-suite.Timeout || got > want+want/5 {
		s.Fatalf("%q has %s to live, want about %s", key, got, want)
	}
}

func timeToLive(s *session) {
	s.wantTimeToLive("k", 0)
	var revision int64
	for _, ttl := range []time.Duration{time.Hour, 10 * time.Hour, 0, time.Hour} {
		revision = s.commit(storage.Write{Key: "k", IfRevision: revision, TTL: ttl})
		s.wantTimeToLive("k", ttl)
	}
	s.try(storage.Write{Key: "k", TTL: 10 * time.Hour})
	s.wantTimeToLive("k", time.Hour)
	s.remove(s.get("k"))
	s.wantTimeToLive("k", 0)
}

func expiry(s *session) {
	const ttl = 1100 * time.Millisecond
	for key, later := range map[string]time.Duration{"extended": time.Hour, "kept": 0} {
		first := s.commit(storage.Write{Key: key, TTL: ttl})
		s.commit(storage.Write{Key: key, IfRevision: first, TTL: later})
	}
	survivors := s.read(storage.RangeRequest{}).Items

	written := time.Now()
	item := storage.Item{Key: "k", Value: []byte("v")}
	item.Revision = s.commit(storage.Write{Key: item.Key, Value: item.Value, TTL: ttl})
	events := s.watch(everything, item.Revision).take(1)
	if lived := time.Since(written); lived < ttl {
		s.Fatalf("a key with a TTL of %s expired after %s", ttl, lived)
	}
	s.wantEvents("expiry", events, deleted(item, events[0].Revision))
	s.wantItems("after the expiry", s.read(storage.RangeRequest{}).Items, survivors...)
	s.wantTimeToLive(item.Key, 0)
}

// A store may remove many keys in one revision, here one too large for a single message. The
// follower checks that no revision is split.
func expiryOfManyKeys(s *session) {
	watcher := s.watch(everything, s.revision())
	items := s.fill(48, storage.Write{Key: "/k/", Value: make([]byte, 48<<10), TTL: time.Second})
	events := slices.DeleteFunc(watcher.take(2*len(items)), func(event storage.Event) bool { return !event.Deleted })
	slices.SortFunc(events, func(a, b storage.Event) int { return strings.Compare(a.Key, b.Key) })
	want := make([]storage.Event, len(items))
	for i := range min(len(items), len(events)) {
		want[i] = deleted(items[i], events[i].Revision)
	}
	s.wantEvents("expiry", events, want...)
}
