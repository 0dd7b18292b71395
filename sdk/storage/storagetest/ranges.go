package storagetest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// awkwardKeys is in order, and holds what text collations, patterns and C strings get wrong.
var awkwardKeys = []string{
	"\x00", "\x00\x00", " ", "%", "'", "/a", "/a\x00", "/a\x00b", "/a ", "/a-b", "/a/", "/a/b", "/a0",
	"A", "B", "_", "a", "e\u0301", "\xc3", "\u00e9", "\xff", "\xff\xff", "\xff\xff\x00",
}

func bytewiseKeys(s *session) {
	var items []storage.Item
	for _, key := range slices.Backward(awkwardKeys) {
		items = slices.Insert(items, 0, s.put(key, "value of "+key))
	}
	spans := []storage.Span{
		everything, {End: "\x00"}, {Start: "b", End: "a"}, {Start: "a", End: "a"}, storage.Prefix("none"),
	}
	for _, key := range awkwardKeys {
		spans = append(spans, storage.Prefix(key), storage.Single(key), everything.After(key), storage.Span{End: key})
	}
	for _, span := range spans {
		want := slices.DeleteFunc(slices.Clone(items), func(item storage.Item) bool { return !span.Contains(item.Key) })
		s.wantItems(fmt.Sprintf("span %q", span), s.read(storage.RangeRequest{Span: span}).Items, want...)
	}
}

func paging(s *session) {
	const count = 1200
	s.put("/a", "before")
	items := s.fill(count, storage.Write{Key: "/k/", Value: make([]byte, 8<<10)})
	span := storage.Prefix("/k/")
	s.wantItems("an unbounded span", s.read(storage.RangeRequest{Span: storage.Span{Start: "/k/"}}).Items, items...)
	last := s.put("/z", "after")

	for _, limit := range []int{1, 128, 129, 500, count - 1, count, count + 1} {
		page, want := s.read(storage.RangeRequest{Span: span, Limit: int64(limit)}), items[:min(limit, count)]
		s.wantItems(fmt.Sprint("limit ", limit), page.Items, want...)
		if page.Remaining != int64(count-len(want)) || page.Revision != last.Revision {
			s.Fatalf("limit %d: %d remain at revision %d, want %d at %d",
				limit, page.Remaining, page.Revision, count-len(want), last.Revision)
		}
	}

	enough, pages := errors.New("enough"), 0
	err := s.store.Range(s.Ctx, storage.RangeRequest{Span: span}, func(page storage.Page) error {
		pages++
		if len(page.Items) == count {
			s.Error("the whole range came as one page")
		}
		return enough
	})
	s.wantError("a range whose yield fails", err, enough)
	if pages != 1 {
		s.Fatalf("yield was called %d times, though it failed the first time", pages)
	}
}

func historicReads(s *session) {
	start := s.revision()
	a1, b := s.put("a", "1"), s.put("b", "1")
	a2 := s.put("a", "2")
	removed := s.remove(b)
	for revision, want := range map[int64][]storage.Item{
		start: nil, a1.Revision: {a1}, b.Revision: {a1, b}, a2.Revision: {a2, b}, removed: {a2},
	} {
		s.wantItems(fmt.Sprint("revision ", revision), s.read(storage.RangeRequest{Revision: revision}).Items, want...)
	}
	if page := s.read(storage.RangeRequest{Revision: b.Revision, Limit: 1}); page.Remaining != 1 {
		s.Fatalf("Remaining is %d, want the 1 key that was left at that revision", page.Remaining)
	}
	for _, span := range []storage.Span{everything, {Start: "b", End: "a"}} {
		_, err := s.tryRead(storage.RangeRequest{Span: span, Revision: removed + 1})
		s.wantError("a read in the future", err, storage.ErrFutureRevision)
	}
}

// The range is larger than the buffers on the way, so the store is still reading when it changes.
func rangeIsASnapshot(s *session) {
	want := s.fill(600, storage.Write{Key: "/k/", Value: make([]byte, 16<<10)})
	var got []storage.Item
	s.Must(s.store.Range(s.Ctx, storage.RangeRequest{}, func(page storage.Page) error {
		if got == nil {
			s.remove(want[len(want)-1])
			s.put(want[len(want)-2].Key, "changed")
			s.put("/z", "new")
		}
		got = append(got, page.Items...)
		return nil
	}))
	s.wantItems("a range overtaken by writes", got, want...)
}

func compaction(s *session) {
	kept, old := s.put("kept", "1"), s.put("k", "1")
	edge := s.put("k", "2")
	last := s.put("k", "3")
	s.wantError("compacting the future", s.store.Compact(s.Ctx, last.Revision+1), storage.ErrFutureRevision)
	s.wantItems("after a refused compaction", s.read(storage.RangeRequest{Revision: old.Revision}).Items, old, kept)

	for _, revision := range []int64{edge.Revision, edge.Revision, old.Revision} {
		s.Must(s.store.Compact(s.Ctx, revision))
	}
	s.wantItems("at the compacted revision", s.read(storage.RangeRequest{Revision: edge.Revision}).Items, edge, kept)
	// A store need not forget at once, but must not answer from part of the history.
	if page, err := s.tryRead(storage.RangeRequest{Revision: old.Revision}); !errors.Is(err, storage.ErrCompacted) {
		s.Must(err)
		s.wantItems("before the compacted revision", page.Items, old, kept)
	}

	removed := s.remove(last)
	s.Must(s.store.Compact(s.Ctx, removed))
	s.wantItems("compacted to the present", s.read(storage.RangeRequest{}).Items, kept)
	if next := s.put("k", "4"); next.Revision <= removed {
		s.Fatalf("a commit after compacting to %d got revision %d", removed, next.Revision)
	}
}

func raiseRevision(s *session) {
	item := s.put("k", "v")
	s.commit(storage.Write{Key: "ttl", TTL: time.Hour})
	expiring := s.get("ttl")
	open := s.watch(everything, expiring.Revision)
	target := expiring.Revision + 1<<33
	err := s.store.RaiseRevision(s.Ctx, target)
	if errors.Is(err, storage.ErrUnsupported) {
		if got := s.revision(); got != expiring.Revision {
			s.Fatalf("a refused RaiseRevision moved the revision from %d to %d", expiring.Revision, got)
		}
		return
	}
	s.Must(err)
	s.Must(s.store.RaiseRevision(s.Ctx, item.Revision))
	raised := s.revision()
	if raised < target {
		s.Fatalf("the revision is %d, want at least %d", raised, target)
	}
	s.wantItems("after raising", s.read(storage.RangeRequest{Revision: raised}).Items, item, expiring)
	s.wantTimeToLive("ttl", time.Hour)
	_, err = s.tryRead(storage.RangeRequest{Revision: target - 1})
	s.wantError("a read before the raised revision", err, storage.ErrCompacted)
	_, err = s.watch(everything, target-1).tryUntil(target)
	s.wantError("a watch before the raised revision", err, storage.ErrCompacted)

	next := s.put("k", "w")
	s.wantEvents("a new watch", s.watch(everything, raised).until(next.Revision), replaced(item, next))
	if events, err := open.tryUntil(next.Revision); err == nil {
		s.wantEvents("a watch that survived", events, replaced(item, next))
	}
}
