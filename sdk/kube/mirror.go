package kube

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// MirrorOptions may be left empty.
type MirrorOptions[T Object] struct {
	// Unreadable says what the mirror holds for a stored value that can't be decoded. By default it stays as
	// it was, and tries again until the value is deleted.
	Unreadable UnreadablePolicy
	// Extension suits a resource of an extension server, which may neither stream its objects nor keep history
	// through a restart: each watch begins with a list. Unreadable has no effect then.
	Extension bool
	// Trim, if set, may modify each object before it is kept, as to drop large fields. It leaves the
	// namespace, name and resource version.
	Trim func(T)
	// Backoff paces the watches that follow one that ended early. The default is from 10 ms to 5 s.
	Backoff retry.Backoff
	// Logger, if set, gets one warning when watches have failed for 5 s.
	Logger hclog.Logger
}

// Mirror is a live copy of a collection. A watch that ends is resumed where it left off. If that history is
// gone, all is read again and swapped in at once, so readers never see half of it.
//
// It is safe for concurrent use. Its objects are shared, and must not be modified.
type Mirror[T Object] struct {
	client     *Client
	collection Collection
	options    MirrorOptions[T]
	listeners  []func(before, after T)
	filled     chan struct{}
	markFilled func()

	// turn holds a token while someone fills or changes the mirror. It guards resumable and endWatch.
	turn chan struct{}
	// resumable is whether a watch can go on from version.
	resumable bool
	endWatch  context.CancelFunc

	mu      sync.RWMutex
	objects map[objectKey]T
	version string
}

type objectKey struct{ namespace, name string }

// NewMirror returns a mirror that is empty until Run or Refresh fills it.
func NewMirror[T Object](client *Client, collection Collection, options MirrorOptions[T]) *Mirror[T] {
	options.Backoff.First = cmp.Or(options.Backoff.First, 10*time.Millisecond)
	options.Backoff.Max = cmp.Or(options.Backoff.Max, 5*time.Second)
	filled := make(chan struct{})
	return &Mirror[T]{
		client: client, collection: collection, options: options,
		filled: filled, markFilled: sync.OnceFunc(func() { close(filled) }),
		turn: make(chan struct{}, 1), endWatch: func() {},
	}
}

// OnChange adds a listener, before the mirror is first filled. It hears of one change at a time, once Get
// shows it, and must not block. An object that does not exist is nil. Each filling reports every object.
func (m *Mirror[T]) OnChange(listener func(before, after T)) {
	m.listeners = append(m.listeners, listener)
}

// Await returns once the mirror has been filled, and its listeners have heard of all that it holds.
func (m *Mirror[T]) Await(ctx context.Context) error {
	select {
	case <-m.filled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Get returns nil if there is no such object. A cluster-scoped one has an empty namespace.
func (m *Mirror[T]) Get(namespace, name string) T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.objects[objectKey{namespace, name}]
}

// List returns the objects in no order.
func (m *Mirror[T]) List() []T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.objects))
}

// Version returns the resource version that the mirror shows, which is empty until it is filled.
func (m *Mirror[T]) Version() string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.version
}

// Run keeps the mirror current until ctx ends. It may be called again after that.
func (m *Mirror[T]) Run(ctx context.Context) {
	failures := streak{pauses: m.options.Backoff}
	for ctx.Err() == nil {
		lasted, err := m.follow(ctx)
		if ctx.Err() != nil || errors.Is(err, context.Canceled) {
			continue // A watch that Refresh ended has not failed.
		}
		if lasted > m.options.Backoff.Max {
			failures = streak{pauses: m.options.Backoff}
		}
		pause := failures.fail(m.options.Logger, "cannot watch", "collection", m.collection.Path, "error", err)
		retry.Sleep(ctx, pause)
	}
}

// Refresh reads the collection once, within a minute, so that the mirror shows every write that was
// answered before the call. It works with or without Run.
func (m *Mirror[T]) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, m.client.timeout)
	defer cancel()
	return m.inTurn(ctx, func() error {
		changes, err := m.fill(ctx)
		if err != nil {
			return err
		}
		if changes != nil {
			changes.close()
		}
		m.endWatch() // What it has yet to deliver may be older than what was just read.
		return nil
	})
}

// inTurn does nothing once ctx has ended, even if that was while it waited.
func (m *Mirror[T]) inTurn(ctx context.Context, do func() error) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return do()
}

// follow applies the events of one watch, and returns how long that was open and why it ended.
func (m *Mirror[T]) follow(running context.Context) (time.Duration, error) {
	ctx, cancel := context.WithCancel(running)
	defer cancel()
	var changes *watch[T]
	err := m.inTurn(ctx, func() (err error) {
		m.endWatch = cancel
		if !m.resumable {
			changes, err = m.fill(ctx)
		}
		if err == nil && changes == nil {
			changes, err = m.watch(ctx, url.Values{"resourceVersion": {m.version}})
		}
		return m.noteFailure(err)
	})
	if err != nil {
		return 0, err
	}
	defer changes.close()
	opened := time.Now()
	for err == nil {
		next, failure := changes.next()
		err = m.inTurn(ctx, func() error {
			if failure == nil {
				m.apply(next)
			}
			return m.noteFailure(failure)
		})
	}
	return time.Since(opened), err
}

// noteFailure returns err, and has the next watch start over if the history is gone, or holds an
// unreadable value at which every resumed watch would fail.
func (m *Mirror[T]) noteFailure(err error) error {
	if status := StatusOf(err); status.Code == http.StatusGone || status.Reason == "StorageReadError" {
		m.resumable = false
	}
	return err
}

func (m *Mirror[T]) watch(ctx context.Context, query url.Values) (*watch[T], error) {
	if !m.options.Extension {
		query.Set("allowWatchBookmarks", "true")
		m.options.Unreadable.AddTo(query)
	}
	return openWatch[T](ctx, m.client, m.collection, query)
}

// fill replaces the content, and returns the watch that it read from, if any. A watch does better than a
// list: it holds one object at a time, and can pass over an unreadable one.
func (m *Mirror[T]) fill(ctx context.Context) (*watch[T], error) {
	objects := map[objectKey]T{}
	keep := func(object T) { objects[m.admit(object)] = object }
	if m.options.Extension {
		version, err := List(ctx, m.client, m.collection, keep)
		if err == nil {
			m.replace(objects, version)
		}
		return nil, err
	}
	changes, err := m.watch(ctx, url.Values{"sendInitialEvents": {"true"}, "resourceVersionMatch": {"NotOlderThan"}})
	if err != nil {
		return nil, err
	}
	for {
		next, err := changes.next()
		switch {
		case err != nil:
			changes.close()
			return nil, err
		case next.endsInitial:
			m.replace(objects, next.object.GetResourceVersion())
			return changes, nil
		case next.kind == added:
			keep(next.object)
		}
	}
}

// admit trims an object, and returns where it is kept.
func (m *Mirror[T]) admit(object T) objectKey {
	if m.options.Trim != nil {
		m.options.Trim(object)
	}
	return objectKey{object.GetNamespace(), object.GetName()}
}

func (m *Mirror[T]) replace(objects map[objectKey]T, version string) {
	m.mu.Lock()
	old := m.objects
	m.objects, m.version = objects, version
	m.mu.Unlock()
	m.resumable = !m.options.Extension
	for key, after := range objects {
		m.tell(old[key], after)
	}
	for key, before := range old {
		if after, kept := objects[key]; !kept {
			m.tell(before, after)
		}
	}
	m.markFilled()
}

func (m *Mirror[T]) apply(next event[T]) {
	var before, after, absent T
	key := m.admit(next.object)
	m.mu.Lock()
	m.version = next.object.GetResourceVersion()
	switch next.kind {
	case added, modified:
		before, after = m.objects[key], next.object
		m.objects[key] = after
	case deleted:
		before = m.objects[key]
		delete(m.objects, key)
	}
	m.mu.Unlock()
	if before != absent || after != absent {
		m.tell(before, after)
	}
}

func (m *Mirror[T]) tell(before, after T) {
	for _, listener := range m.listeners {
		listener(before, after)
	}
}
