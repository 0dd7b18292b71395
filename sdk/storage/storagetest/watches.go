package storagetest

import (
	"context"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func watchEvents(s *session) {
	span := storage.Prefix("/in/")
	old := s.put("/in/a", "")
	live := s.watch(span, old.Revision)

	a := s.put("/in/a", "1")
	s.put("/in0", "outside")
	b := s.put("/in/\xff", "1")
	s.try(storage.Write{Key: b.Key, Value: []byte("refused")})
	removed := s.remove(a)
	again := s.put("/in/a", "2")
	want := []storage.Event{replaced(old, a), created(b), deleted(a, removed), created(again)}
	s.wantEvents("live", live.take(len(want)), want...)

	resumed := make([]*follower, len(want))
	for i, event := range want {
		resumed[i] = s.watch(span, event.Revision)
	}
	single, none := s.watch(storage.Single(b.Key), old.Revision), s.watch(storage.Span{End: "\x00"}, old.Revision)
	last := s.put("/in/a", "3")
	want = append(want, replaced(again, last))
	for i, watcher := range resumed {
		s.wantEvents(fmt.Sprint("resumed after event ", i), watcher.until(last.Revision), want[i+1:]...)
	}
	s.wantEvents("one key", single.until(last.Revision), created(b))
	s.wantEvents("an empty span", none.until(last.Revision))
}

func watchFromTheFuture(s *session) {
	after := s.revision() + 3
	watcher := s.watch(everything, after)
	watcher.RequestProgress(after - 1)
	previous, item := storage.Item{}, s.put("k", "0")
	for item.Revision <= after {
		previous, item = item, s.put("k", fmt.Sprint(item.Revision))
	}
	s.wantEvents("after a future revision", watcher.until(item.Revision), replaced(previous, item))
}

func watchProgress(s *session) {
	quiet := storage.Prefix("/quiet/")
	start := s.put("/busy", "0").Revision
	watcher := s.watch(quiet, start)
	s.watch(quiet, start+1000) // silences its neighbours in a store that shares a stream

	watcher.RequestProgress(start)
	_, err := watcher.tryNext()
	s.Must(err)

	// A request that will never be met must not hold up the others.
	watcher.RequestProgress(start + 1000)
	s.wantEvents("a revision already reached", watcher.until(s.put("/busy", "1").Revision))
	watcher.RequestProgress(watcher.reached + 1)
	latest := s.put("/busy", "2").Revision
	for before := watcher.reached; watcher.reached == before; {
		_, err := watcher.tryNext()
		s.Must(err)
	}
	if watcher.reached > latest {
		s.Fatalf("a progress mark promised revision %d while the store was at %d", watcher.reached, latest)
	}

	items := s.fill(50, storage.Write{Key: quiet.Start})
	late := s.watch(quiet, start)
	s.wantEvents("progress while catching up", late.until(s.put("/busy", "3").Revision), creations(items)...)
}

func watchEnds(s *session) {
	ctx, cancel := context.WithCancel(s.Ctx)
	defer cancel()
	request := storage.WatchRequest{After: s.revision()}
	cancelled, err := s.store.Watch(ctx, request)
	s.Must(err)
	closed := s.watch(everything, request.After)

	for watcher, end := range map[storage.Watcher]func(){cancelled: cancel, closed: closed.Close} {
		go end()
		for err = nil; err == nil; {
			_, err = watcher.Next()
		}
		s.Must(s.Ctx.Err())
		watcher.Close()
		watcher.RequestProgress(request.After)
		if _, err := watcher.Next(); err == nil {
			s.Fatal("Next succeeded after it had failed")
		}
	}
}

// More is written than any buffer on the way holds, in bytes and in revisions.
func unreadWatcher(s *session) {
	start := s.revision()
	unread, read := s.watch(everything, start), s.watch(storage.Prefix("/probe"), start)
	items := s.fill(1500, storage.Write{Key: "/k/", Value: make([]byte, 6<<10)})
	probe := s.put("/probe", "")
	s.wantEvents("beside an unread watcher", read.take(1), created(probe))

	want := creations(append(items, probe))
	s.wantEvents("read at last", unread.until(probe.Revision), want...)
	s.wantEvents("a long way from the past", s.watch(everything, start).until(probe.Revision), want...)
}

func watchAndCompaction(s *session) {
	start := s.revision()
	first, doomed := s.put("k", "1"), s.put("doomed", "1")
	second := s.put("k", "2")
	edge := s.remove(doomed)
	s.Must(s.store.Compact(s.Ctx, edge))
	third := s.put("k", "3")
	history := []storage.Event{
		created(first), created(doomed), replaced(first, second), deleted(doomed, edge), replaced(second, third),
	}

	current := s.watch(everything, edge)
	s.wantEvents("from the compacted revision", current.until(third.Revision), history[4])
	// An earlier start may be refused, but must never skip an event or lose a previous value.
	for i, after := range []int64{start, first.Revision, doomed.Revision, second.Revision} {
		events, err := s.watch(everything, after).tryUntil(third.Revision)
		want := history[i:]
		if errors.Is(err, storage.ErrCompacted) {
			want, err = want[:min(len(events), len(want))], nil
		}
		s.Must(err)
		s.wantEvents(fmt.Sprint("from before the compaction, after ", after), events, want...)
	}

	s.Must(s.store.Compact(s.Ctx, third.Revision))
	fourth := s.put("k", "4")
	s.wantEvents("a watcher that was up to date", current.take(1), replaced(third, fourth))
}
