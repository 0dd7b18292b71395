// Package cachetest checks that a cache keeps the contract of package cache.
package cachetest

import (
	"errors"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/hostside"
	"github.com/bulkhead-project/bulkhead/sdk/internal/suite"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

// Prefix is the storage prefix that the cache under test must follow.
const Prefix = "/registry"

const (
	pods    = Prefix + "/pods/"
	secrets = Prefix + "/secrets/"
)

// Run tests caches that open returns: each new, following store until its test ends, and keeping
// at least a minute and 16 MiB of the events of Pods and of Secrets. Calls cross a real socket.
func Run(t *testing.T, open func(t *testing.T, store storage.Store) cache.Cache) {
	for name, test := range map[string]func(*session){
		"AgreesWithStorage":   agreesWithStorage,
		"Undecided":           undecided,
		"RangeIsASnapshot":    rangeIsASnapshot,
		"QuietResource":       quietResource,
		"DeclinesTheFuture":   declinesTheFuture,
		"UnreadWatcherIsKept": unreadWatcher,
	} {
		t.Run(name, func(t *testing.T) {
			s := &session{Case: suite.Begin(t), store: memory.New()}
			s.put(pods+"a/first", pod{}.json())
			s.cache = Connect(t, open(t, s.store))
			s.start = s.caughtUp()
			test(s)
		})
	}
}

// Connect serves a cache on a socket until the test ends, and returns a client of it.
func Connect(t testing.TB, served cache.Cache) *hostside.CacheClient {
	t.Helper()
	socket, _ := suite.Serve(t, cache.ServeListener, served)
	return suite.Dial(t, hostside.DialCache, socket)
}

type session struct {
	suite.Case
	store storage.Store
	cache cache.Cache
	// start is the revision at which the cache was first warm.
	start int64
}

// put removes the key if value is nil.
func (s *session) put(key string, value []byte) {
	item, _, err := s.store.Get(s.Ctx, key)
	s.Must(err)
	if value != nil || item.Revision != 0 {
		write := storage.Write{Key: key, IfRevision: item.Revision, Value: value, Delete: value == nil}
		_, err = s.store.Commit(s.Ctx, write)
		s.Must(err)
	}
}

// caughtUp returns storage's revision once the cache no longer declines it.
func (s *session) caughtUp() int64 {
	revision, err := s.store.Revision(s.Ctx)
	s.Must(err)
	for {
		_, _, err := s.cache.Get(s.Ctx, pods, pods+"a/first", revision)
		if !errors.Is(err, cache.ErrNotHeld) {
			s.Must(err)
			return revision
		}
		time.Sleep(time.Millisecond)
	}
}

// read joins a range's pages.
func (s *session) read(request cache.RangeRequest) (all cache.Page) {
	s.Helper()
	s.Must(s.cache.Range(s.Ctx, request, func(page cache.Page) error {
		all = cache.Page{Revision: page.Revision, Items: append(all.Items, page.Items...), Remaining: page.Remaining}
		return nil
	}))
	return all
}

func (s *session) watch(resource string, span storage.Span, after int64) storage.Watcher {
	s.Helper()
	watcher, err := s.cache.Watch(s.Ctx, resource, storage.WatchRequest{Span: span, After: after})
	s.Must(err)
	return watcher
}

// until returns a watcher's events up to revision, and closes it.
func (s *session) until(revision int64, watcher storage.Watcher) (events []storage.Event) {
	s.Helper()
	defer watcher.Close()
	watcher.RequestProgress(revision)
	for reached := int64(0); reached < revision; {
		batch, err := watcher.Next()
		s.Must(err)
		if batch.Revision < reached {
			s.Fatalf("the watch fell from revision %d to %d", reached, batch.Revision)
		}
		events, reached = append(events, batch.Events...), batch.Revision
	}
	return events
}
