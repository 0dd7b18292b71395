package storagetest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/internal/suite"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// everything is the span of all keys.
var everything = storage.Span{}

// session is one case's store, with calls that fail the test on an error.
type session struct {
	suite.Case
	store storage.Store
}

func (s *session) wantError(what string, got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("%s: got error %v, want %v", what, got, want)
	}
}

func (s *session) revision() int64 {
	s.Helper()
	revision, err := s.store.Revision(s.Ctx)
	s.Must(err)
	return revision
}

func (s *session) get(key string) storage.Item {
	s.Helper()
	item, _, err := s.store.Get(s.Ctx, key)
	s.Must(err)
	return item
}

func (s *session) try(write storage.Write) storage.Outcome {
	s.Helper()
	outcome, err := s.store.Commit(s.Ctx, write)
	s.Must(err)
	return outcome
}

// commit makes a write that has to succeed, and returns its revision.
func (s *session) commit(write storage.Write) int64 {
	s.Helper()
	outcome := s.try(write)
	if !outcome.Committed {
		s.Fatalf("a write of %q at revision %d was not committed: the key is at %d",
			write.Key, write.IfRevision, outcome.Current.Revision)
	}
	return outcome.Revision
}

// put stores a value whatever the key holds.
func (s *session) put(key, value string) storage.Item {
	s.Helper()
	revision := s.commit(storage.Write{Key: key, Value: []byte(value), IfRevision: s.get(key).Revision})
	return storage.Item{Key: key, Value: []byte(value), Revision: revision}
}

func (s *session) remove(item storage.Item) int64 {
	s.Helper()
	return s.commit(storage.Write{Key: item.Key, IfRevision: item.Revision, Delete: true})
}

// fill creates count keys like the template, below its key, and returns them in key order.
func (s *session) fill(count int, template storage.Write) []storage.Item {
	s.Helper()
	items := make([]storage.Item, count)
	s.Must(suite.Concurrently(32, count, func(i int) error {
		write := template
		write.Key = fmt.Sprintf("%s%05d", template.Key, i)
		outcome, err := s.store.Commit(s.Ctx, write)
		if err == nil && !outcome.Committed {
			return fmt.Errorf("%q was not created", write.Key)
		}
		items[i] = storage.Item{Key: write.Key, Value: write.Value, Revision: outcome.Revision}
		return err
	}))
	return items
}

// tryRead joins a range's pages into one, checking the rules that hold between them.
func (s *session) tryRead(request storage.RangeRequest) (storage.Page, error) {
	s.Helper()
	var all storage.Page
	pages := 0
	err := s.store.Range(s.Ctx, request, func(page storage.Page) error {
		pages++
		if pages > 1 && (page.Revision != all.Revision || all.Remaining != 0) {
			s.Errorf("a page at revision %d follows one at %d with Remaining %d",
				page.Revision, all.Revision, all.Remaining)
		}
		all = storage.Page{Revision: page.Revision, Items: append(all.Items, page.Items...), Remaining: page.Remaining}
		return nil
	})
	if err == nil && (all.Revision < 1 || request.Revision != 0 && all.Revision != request.Revision) {
		s.Fatalf("a range at revision %d yielded %d pages at revision %d", request.Revision, pages, all.Revision)
	}
	return all, err
}

func (s *session) read(request storage.RangeRequest) storage.Page {
	s.Helper()
	page, err := s.tryRead(request)
	s.Must(err)
	return page
}

func (s *session) wantItems(what string, got []storage.Item, want ...storage.Item) {
	s.Helper()
	for i := range min(len(got), len(want)) {
		if g, w := got[i], want[i]; !suite.SameItem(g, w) {
			s.Fatalf("%s: item %d is %q=%.40q at %d, want %q=%.40q at %d",
				what, i, g.Key, g.Value, g.Revision, w.Key, w.Value, w.Revision)
		}
	}
	if len(got) != len(want) {
		s.Fatalf("%s: got %d items, want %d", what, len(got), len(want))
	}
}

func (s *session) wantStored(want storage.Item) {
	s.Helper()
	s.wantItems("Get", []storage.Item{s.get(want.Key)}, want)
}

func (s *session) wantEvents(what string, got []storage.Event, want ...storage.Event) {
	s.Helper()
	describe := func(e storage.Event) string {
		return fmt.Sprintf("%q=%.40q at %d (deleted: %t) after %.40q at %d",
			e.Key, e.Value, e.Revision, e.Deleted, e.Previous, e.PreviousRevision)
	}
	for i := range min(len(got), len(want)) {
		g, w := got[i], want[i]
		if describe(g) != describe(w) || !bytes.Equal(g.Value, w.Value) || !bytes.Equal(g.Previous, w.Previous) {
			s.Fatalf("%s: event %d is %s, want %s", what, i, describe(g), describe(w))
		}
	}
	if len(got) != len(want) {
		s.Fatalf("%s: got %d events, want %d", what, len(got), len(want))
	}
}

func created(item storage.Item) storage.Event { return replaced(storage.Item{}, item) }

func replaced(old, item storage.Item) storage.Event {
	return storage.Event{
		Key: item.Key, Revision: item.Revision, Value: item.Value, Previous: old.Value, PreviousRevision: old.Revision,
	}
}

func deleted(old storage.Item, revision int64) storage.Event {
	return storage.Event{
		Key: old.Key, Revision: revision, Deleted: true, Previous: old.Value, PreviousRevision: old.Revision,
	}
}

// follower is a watcher that checks the order of all that it returns.
type follower struct {
	storage.Watcher
	session *session
	span    storage.Span
	reached int64
}

func (s *session) watch(span storage.Span, after int64) *follower {
	s.Helper()
	watcher, err := s.store.Watch(s.Ctx, storage.WatchRequest{Span: span, After: after})
	s.Must(err)
	s.Cleanup(watcher.Close)
	return &follower{Watcher: watcher, session: s, span: span, reached: after}
}

func (f *follower) tryNext() (storage.Batch, error) {
	f.session.Helper()
	batch, err := f.Next()
	if err != nil {
		return batch, err
	}
	// An event at the revision already reached would mean that a revision was split.
	least := f.reached + 1
	for _, event := range batch.Events {
		if event.Revision < least || event.Revision > batch.Revision || !f.span.Contains(event.Key) {
			f.session.Fatalf("a watch of %q got %q at revision %d, want one from %d to %d",
				f.span, event.Key, event.Revision, least, batch.Revision)
		}
		least = event.Revision
	}
	if batch.Revision < f.reached {
		f.session.Fatalf("a batch's revision fell from %d to %d", f.reached, batch.Revision)
	}
	f.reached = batch.Revision
	return batch, nil
}

// take reads until it has at least count events.
func (f *follower) take(count int) []storage.Event {
	f.session.Helper()
	var events []storage.Event
	for len(events) < count {
		batch, err := f.tryNext()
		f.session.Must(err)
		events = append(events, batch.Events...)
	}
	return events
}

// tryUntil returns all events up to a revision.
func (f *follower) tryUntil(revision int64) ([]storage.Event, error) {
	f.session.Helper()
	f.RequestProgress(revision)
	var events []storage.Event
	for f.reached < revision {
		batch, err := f.tryNext()
		if err != nil {
			return events, err
		}
		events = append(events, batch.Events...)
	}
	return events, nil
}

func (f *follower) until(revision int64) []storage.Event {
	f.session.Helper()
	events, err := f.tryUntil(revision)
	f.session.Must(err)
	return events
}

// creations returns the events that created items, in the order of their revisions.
func creations(items []storage.Item) []storage.Event {
	events := make([]storage.Event, len(items))
	for i, item := range items {
		events[i] = created(item)
	}
	slices.SortFunc(events, func(a, b storage.Event) int { return int(a.Revision - b.Revision) })
	return events
}
