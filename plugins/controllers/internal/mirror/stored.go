package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

const (
	reconnectPause = 50 * time.Millisecond
	catchUpTimeout = time.Minute
)

// Store is where the API's objects are kept. The plugin only reads it.
type Store struct {
	Backend storage.Store
	Layout  *stored.Layout
	Logger  hclog.Logger
}

func (s Store) span() storage.Span { return storage.Prefix(s.Layout.Root()) }

// Load fills an empty mirror, and returns the revision that it then shows.
func (s Store) Load(ctx context.Context, m *Mirror) (revision int64, err error) {
	err = s.Backend.Range(ctx, storage.RangeRequest{Span: s.span()}, func(page storage.Page) error {
		revision = page.Revision
		for _, item := range page.Items {
			s.put(m, item.Key, item.Value)
		}
		return nil
	})
	return revision, err
}

// Follow keeps a loaded mirror up to date, until ctx ends or the history that it needs is compacted.
func (s Store) Follow(ctx context.Context, m *Mirror, revision int64) error {
	for {
		err := s.watch(ctx, m, &revision)
		if errors.Is(err, storage.ErrCompacted) || !retry.Sleep(ctx, reconnectPause) {
			return err
		}
		s.Logger.Debug("watching storage again", "error", err)
	}
}

func (s Store) watch(ctx context.Context, m *Mirror, revision *int64) error {
	watcher, err := s.Backend.Watch(ctx, storage.WatchRequest{Span: s.span(), After: *revision})
	if err != nil {
		return err
	}
	defer watcher.Close()
	for {
		m.advance(watcher, *revision)
		batch, err := watcher.Next()
		if err != nil {
			return err
		}
		for _, event := range batch.Events {
			if event.Deleted {
				m.Set(event.Key, nil)
			} else {
				s.put(m, event.Key, event.Value)
			}
		}
		*revision = batch.Revision
	}
}

func (m *Mirror) advance(watcher storage.Watcher, revision int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.moved)
	m.watcher, m.revision, m.moved = watcher, revision, make(chan struct{})
}

// CatchUp returns once a followed mirror has all that was stored before the call.
func (s Store) CatchUp(ctx context.Context, m *Mirror) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	current, err := s.Backend.Revision(ctx)
	for err == nil {
		m.mu.RLock()
		watcher, revision, moved := m.watcher, m.revision, m.moved
		m.mu.RUnlock()
		if revision >= current {
			return nil
		}
		if watcher != nil {
			watcher.RequestProgress(current)
		}
		select {
		case <-moved:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return fmt.Errorf("catching up with storage: %w", err)
}

func (s Store) put(m *Mirror, key string, value []byte) {
	// Events are many, and expire by themselves.
	if strings.HasPrefix(key, s.Layout.Prefix("", "events")) {
		return
	}
	object, err := decode(key, value)
	if err != nil {
		s.Logger.Debug("cannot read a stored value", "key", key, "error", err)
		m.mu.RLock()
		object = m.byKey[key] // What was last known of it stands.
		m.mu.RUnlock()
	}
	m.set(key, object, object == nil)
}

// Lacks reports whether a current read finds nothing where the object was stored.
func (s Store) Lacks(ctx context.Context, o *Object) (bool, error) {
	item, _, err := s.Backend.Get(ctx, o.Key)
	return err == nil && item.Revision == 0, err
}

// DefinitionsInUse tells, for the name of every CRD, whether it has objects in the namespace. The answer
// is no older than the call. Asking the API would take a request for each, and make the host build the
// schemas of definitions that nobody uses.
func (s Store) DefinitionsInUse(ctx context.Context, m *Mirror, namespace string) (map[string]bool, error) {
	if err := s.CatchUp(ctx, m); err != nil {
		return nil, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	inUse := map[string]bool{}
	names := slices.Collect(maps.Keys(m.byName[Definition]))
	definitions := s.Layout.Prefix(Definition.Group, "customresourcedefinitions")
	for key := range m.opaque {
		if name, found := strings.CutPrefix(key, definitions); found {
			names = append(names, name)
		}
	}
	for _, name := range names {
		plural, group, _ := strings.Cut(name, ".")
		inUse[name] = m.folders[s.Layout.CustomPrefix(group, plural)+namespace] > 0
	}
	return inUse, nil
}
