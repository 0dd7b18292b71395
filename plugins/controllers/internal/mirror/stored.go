package mirror

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/work"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const reconnectPause = 50 * time.Millisecond

// Store is where the API's objects are kept. The plugin only reads it.
type Store struct {
	Backend storage.Store
	// Prefix starts every key, and has no final slash.
	Prefix string
	Logger hclog.Logger
}

// Load fills an empty mirror, and returns the revision that it then shows.
func (s Store) Load(ctx context.Context, m *Mirror) (revision int64, err error) {
	err = s.Backend.Range(ctx, storage.RangeRequest{Span: storage.Prefix(s.Prefix + "/")}, func(page storage.Page) error {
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
		if errors.Is(err, storage.ErrCompacted) || !work.Pause(ctx, reconnectPause) {
			return err
		}
		s.Logger.Debug("watching storage again", "error", err)
	}
}

func (s Store) watch(ctx context.Context, m *Mirror, revision *int64) error {
	watcher, err := s.Backend.Watch(ctx, storage.WatchRequest{Span: storage.Prefix(s.Prefix + "/"), After: *revision})
	if err != nil {
		return err
	}
	defer watcher.Close()
	for {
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

func (s Store) put(m *Mirror, key string, value []byte) {
	// Events are many, and expire by themselves.
	if strings.HasPrefix(key[len(s.Prefix):], "/events/") {
		return
	}
	object, err := decode(key, value)
	if err != nil {
		s.Logger.Debug("passing over a stored value", "key", key, "error", err)
		return
	}
	m.Set(key, object)
}

// Lacks reports whether a current read finds nothing where the object was stored.
func (s Store) Lacks(ctx context.Context, o *Object) (bool, error) {
	item, _, err := s.Backend.Get(ctx, o.Key)
	return err == nil && item.Revision == 0, err
}

// HasInstances reports whether a current read finds a definition's objects in the namespace. Asking
// the API would make the host build the schemas of definitions that nobody uses.
func (s Store) HasInstances(ctx context.Context, definition, namespace string) (found bool, err error) {
	plural, group, _ := strings.Cut(definition, ".")
	span := storage.Prefix(s.Prefix + "/" + group + "/" + plural + "/" + namespace + "/")
	err = s.Backend.Range(ctx, storage.RangeRequest{Span: span, Limit: 1}, func(page storage.Page) error {
		found = found || len(page.Items) > 0
		return nil
	})
	return found, err
}
