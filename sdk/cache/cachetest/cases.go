package cachetest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

func undecided(s *session) {
	wanted := pod{labels: map[string]string{"app": "x"}, node: "n1"}
	s.put(pods+"a/damaged", []byte(stored.Magic+"\xff"))
	s.put(pods+"a/wanted", wanted.protobuf())
	s.put(pods+"b/wanted", wanted.json())
	damaged := s.caughtUp()
	check := func() {
		for _, request := range []cache.RangeRequest{
			{Labels: []cache.LabelRequirement{{Key: "app", Values: []string{"x"}}}},
			{Fields: []cache.FieldRequirement{{Path: nodeName, Value: "n1"}}},
		} {
			request.Resource, request.Span = pods, storage.Prefix(pods)
			request.Revision, request.Exact, request.Limit = damaged, true, 1
			got := s.read(request)
			if len(got.Items) != 2 || !got.Items[0].Undecided ||
				got.Items[1].Undecided || got.Items[1].Key != pods+"a/wanted" {
				s.Errorf("%+v gave %+v, want the damaged value as undecided and then one match", request, got)
			}
		}
	}
	check()
	s.put(pods+"a/damaged", nil)
	s.caughtUp()
	check()
}

// fill writes 8 MB, which is more than a page and more than a socket holds.
func (s *session) fill() (count int) {
	value := pod{node: strings.Repeat("n", 100_000)}.protobuf()
	for ; count < 80; count++ {
		s.put(fmt.Sprintf("%sbig/%02d", pods, count), value)
	}
	return count
}

func rangeIsASnapshot(s *session) {
	want := s.fill()
	request := cache.RangeRequest{Resource: pods, Span: storage.Prefix(pods + "big/"), Revision: s.caughtUp()}
	got, pages := 0, 0
	s.Must(s.cache.Range(s.Ctx, request, func(page cache.Page) error {
		got, pages = got+len(page.Items), pages+1
		s.put(fmt.Sprintf("%sbig/%02d", pods, want-pages), nil)
		s.caughtUp()
		return nil
	}))
	if got != want || pages < 2 {
		s.Errorf("got %d items in %d pages, want %d in several", got, pages, want)
	}
	enough := errors.New("enough")
	if err := s.cache.Range(s.Ctx, request, func(cache.Page) error { return enough }); !errors.Is(err, enough) {
		s.Errorf("got %v, want yield's error", err)
	}
}

func quietResource(s *session) {
	for _, key := range []string{pods + "a/busy", "/outside/the/prefix"} {
		watcher := s.watch(secrets, storage.Prefix(secrets), s.start)
		s.put(key, pod{}.json())
		present, err := s.store.Revision(s.Ctx)
		s.Must(err)
		if events := s.until(present, watcher); len(events) > 0 {
			s.Errorf("a watch of Secrets got %+v", events)
		}
		s.put(key, nil)
		present = s.caughtUp()
		got := s.read(cache.RangeRequest{Resource: secrets, Span: storage.Prefix(secrets), Revision: present})
		if got.Revision != present || len(got.Items) > 0 {
			s.Errorf("got %+v, want no Secrets at revision %d", got, present)
		}
	}
}

func declinesTheFuture(s *session) {
	if _, _, err := s.cache.Get(s.Ctx, pods, pods+"a/first", s.start+1); !errors.Is(err, cache.ErrNotHeld) {
		s.Errorf("got %v, want ErrNotHeld", err)
	}
}

func unreadWatcher(s *session) {
	watcher := s.watch(pods, storage.Prefix(pods), s.start)
	want := s.fill()
	if got := s.until(s.caughtUp(), watcher); len(got) != want {
		s.Errorf("got %d events, want %d", len(got), want)
	}
}
