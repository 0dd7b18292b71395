package storagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/internal/suite"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// wantRefused makes a write whose comparison has to fail.
func (s *session) wantRefused(what string, write storage.Write, current storage.Item, guardFailed bool) {
	s.Helper()
	before := s.revision()
	outcome := s.try(write)
	if outcome.Committed || outcome.GuardFailed != guardFailed || outcome.Revision != before || s.revision() != before {
		s.Fatalf("%s: got %+v, want no commit, GuardFailed %t and revision %d", what, outcome, guardFailed, before)
	}
	s.wantItems(what, []storage.Item{outcome.Current, s.get(write.Key)}, current, current)
}

func compareAndSwap(s *session) {
	start, absent := s.revision(), storage.Item{Key: "k"}
	if start < 1 {
		s.Fatalf("an empty store is at revision %d", start)
	}
	s.wantStored(absent)
	s.wantRefused("update of an absent key", storage.Write{Key: "k", IfRevision: start}, absent, false)

	first := s.put("k", "one")
	s.wantRefused("second create", storage.Write{Key: "k", Value: []byte("x")}, first, false)
	same := s.put("k", "one")
	empty := s.put("k", "")
	s.wantStored(empty)
	s.wantRefused("stale update", storage.Write{Key: "k", IfRevision: first.Revision, Value: []byte("x")}, empty, false)
	s.wantRefused("stale delete", storage.Write{Key: "k", IfRevision: first.Revision, Delete: true}, empty, false)
	s.wantRefused("update from the future", storage.Write{Key: "k", IfRevision: empty.Revision + 1}, empty, false)

	removed := s.remove(empty)
	s.wantRefused("second delete", storage.Write{Key: "k", IfRevision: empty.Revision, Delete: true}, absent, false)
	again := s.put("k", "two")
	other := s.put("other", "")
	revisions := []int64{start, first.Revision, same.Revision, empty.Revision, removed, again.Revision, other.Revision}
	for i := 1; i < len(revisions); i++ {
		if revisions[i] <= revisions[i-1] {
			s.Fatalf("revisions do not rise with each commit: %v", revisions)
		}
	}
	for _, key := range []string{"k", "absent"} {
		if _, revision, err := s.store.Get(s.Ctx, key); err != nil || revision != other.Revision {
			s.Fatalf("Get(%q) reports store revision %d and error %v, want %d", key, revision, err, other.Revision)
		}
	}
}

func guards(s *session) {
	s.commit(storage.Write{Key: "k", Guard: storage.Guard{Key: "guard"}})
	item, guard := s.get("k"), s.put("guard", "1")
	holds := storage.Guard{Key: "guard", Revision: guard.Revision}
	stale := storage.Guard{Key: "guard", Revision: item.Revision}
	guarded := func(by storage.Guard, remove bool) storage.Write {
		return storage.Write{Key: "k", IfRevision: item.Revision, Delete: remove, Guard: by}
	}

	s.wantRefused("guard must be absent", guarded(storage.Guard{Key: "guard"}, false), item, true)
	s.wantRefused("guard must exist", guarded(storage.Guard{Key: "none", Revision: 1}, false), item, true)
	s.wantRefused("stale guard on a delete", guarded(stale, true), item, true)
	s.wantRefused("both stale", storage.Write{Key: "k", Guard: stale}, item, true)
	s.wantRefused("only the key stale", storage.Write{Key: "k", Guard: holds}, item, false)

	updated := s.commit(storage.Write{Key: "k", IfRevision: item.Revision, Guard: holds})
	s.commit(storage.Write{Key: "k", IfRevision: updated, Delete: true, Guard: holds})
	s.wantItems("after guarded writes", s.read(storage.RangeRequest{}).Items, guard)
}

func invalidRequests(s *session) {
	item := s.put("k", "v")
	for what, write := range map[string]storage.Write{
		"empty key":               {Value: []byte("v")},
		"delete of an absence":    {Key: "k", Delete: true},
		"negative revision":       {Key: "k", IfRevision: -1},
		"negative guard revision": {Key: "k", IfRevision: item.Revision, Guard: storage.Guard{Key: "g", Revision: -1}},
	} {
		_, err := s.store.Commit(s.Ctx, write)
		s.wantError(what, err, storage.ErrInvalid)
	}
	_, _, err := s.store.Get(s.Ctx, "")
	s.wantError("Get of an empty key", err, storage.ErrInvalid)
	_, err = s.store.TimeToLive(s.Ctx, "")
	s.wantError("TimeToLive of an empty key", err, storage.ErrInvalid)
	_, err = s.tryRead(storage.RangeRequest{Limit: -1})
	s.wantError("negative limit", err, storage.ErrInvalid)
	_, err = s.store.Watch(s.Ctx, storage.WatchRequest{})
	s.wantError("watch after 0", err, storage.ErrInvalid)
	s.wantItems("after invalid requests", s.read(storage.RangeRequest{}).Items, item)
}

// A store takes what Kubernetes objects need. Anything larger it stores whole or refuses by name.
func largeValues(s *session) {
	const required = 1 << 20
	for _, size := range []int{required, 1600 << 10, 3 << 20, 17 << 20} {
		key, value := strconv.Itoa(size), bytes.Repeat([]byte{0xff, 0, 'x', '\n'}, size/4)
		outcome, err := s.store.Commit(s.Ctx, storage.Write{Key: key, Value: value})
		if size > required && errors.Is(err, storage.ErrTooLarge) {
			s.wantStored(storage.Item{Key: key})
			continue
		}
		s.Must(err)
		s.wantStored(storage.Item{Key: key, Value: value, Revision: outcome.Revision})
	}
}

// Only ErrOutcomeUnknown may hide a write that happened.
func endedContext(s *session) {
	var undone []string
	for i := range 60 {
		ctx, cancel := context.WithTimeout(s.Ctx, time.Duration(i*i)*time.Microsecond)
		key := strconv.Itoa(i)
		_, err := s.store.Commit(ctx, storage.Write{Key: key})
		cancel()
		if err != nil && !errors.Is(err, storage.ErrOutcomeUnknown) {
			undone = append(undone, key)
		}
	}
	if len(undone) == 0 {
		s.Fatal("a commit whose context had already ended was not refused")
	}
	s.put("barrier", "")
	for _, key := range undone {
		s.wantStored(storage.Item{Key: key})
	}
}

func concurrentWriters(s *session) {
	const writers, increments = 8, 15
	start := s.put("counter", "0")
	watcher := s.watch(everything, start.Revision)
	s.Must(suite.Concurrently(writers, writers*increments, func(int) error {
		return increment(s.Ctx, s.store, "counter")
	}))

	previous := start
	events := watcher.until(s.revision())
	for i, event := range events {
		next := storage.Item{Key: "counter", Value: []byte(strconv.Itoa(i + 1)), Revision: event.Revision}
		s.wantEvents("increments", events[i:i+1], replaced(previous, next))
		previous = next
	}
	if len(events) != writers*increments {
		s.Fatalf("%d increments made %d events", writers*increments, len(events))
	}
	s.wantStored(previous)
}

func increment(ctx context.Context, store storage.Store, key string) error {
	item, _, err := store.Get(ctx, key)
	var outcome storage.Outcome
	for err == nil && !outcome.Committed {
		count, _ := strconv.Atoi(string(item.Value)) // a garbled count shows in the events
		next := []byte(strconv.Itoa(count + 1))
		outcome, err = store.Commit(ctx, storage.Write{Key: key, IfRevision: item.Revision, Value: next})
		item = outcome.Current
	}
	if err != nil {
		return err
	}
	item, _, err = store.Get(ctx, key)
	if err == nil && item.Revision < outcome.Revision {
		return fmt.Errorf("a read saw revision %d after %d was committed", item.Revision, outcome.Revision)
	}
	return err
}
