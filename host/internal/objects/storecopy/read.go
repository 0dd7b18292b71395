// Package storecopy copies the keys of a server into an empty store, through the storage contract alone.
//
// The target carries a mark from before the first key is copied until the copy has been compared
// with its source, and no host serves a marked store. The mark also guards every write, so a second
// run takes over from a first, whether that has died or not.
package storecopy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// inFlight calls at once let a backend share its commits. It also bounds the values in memory.
	inFlight = 32
	// callTimeout ends the wait for a backend that has gone for good.
	callTimeout = 2 * time.Minute
)

// expiringFolders hold the keys that the host writes with a TTL.
var expiringFolders = []string{"/events/", "/masterleases/"}

// Entry is what is kept of a key. Its revision is not: the target gives it a new one.
type Entry struct {
	Key   string
	Value []byte
	// TTL is whole seconds, or 0 if the key does not expire.
	TTL time.Duration
}

// Entries calls visit for each entry in key order, and stops at its first error.
type Entries func(ctx context.Context, visit func(Entry) error) error

// Keyspace is the part of a store that one server's data is in.
type Keyspace struct {
	Store storage.Store
	// Prefix is the storagePrefix setting.
	Prefix string
}

func (k Keyspace) span() storage.Span { return storage.Prefix(k.Prefix + "/") }

// Readable returns the current revision of a keyspace that is whole and holds data. An empty one is
// nearly always the wrong one, and a copy of it would pass for a success.
func (k Keyspace) Readable(ctx context.Context) (int64, error) {
	if err := k.Servable(ctx); err != nil {
		return 0, err
	}
	switch empty, err := k.Empty(ctx); {
	case err != nil:
		return 0, err
	case empty:
		return 0, fmt.Errorf("the store holds nothing under %s; "+
			"give the --config, --data-dir and --set that the server runs with", k.Prefix)
	}
	return k.Revision(ctx)
}

// Empty reports whether the keyspace holds no data.
func (k Keyspace) Empty(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	key, err := k.WrittenAfter(ctx, 0)
	return key == "", err
}

// Revision returns the store's current one.
func (k Keyspace) Revision(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return k.Store.Revision(ctx)
}

// IsData is false for the keys that describe one store, and so are never copied to another.
func (k Keyspace) IsData(key string) bool {
	return key != k.markKey() && key != k.IdentityKey() && !strings.HasPrefix(key, k.permitKey("")) &&
		!strings.HasPrefix(key, k.HostKey(""))
}

// HostKey is where a live host describes itself.
func (k Keyspace) HostKey(id string) string { return k.Prefix + "/bulkhead/hosts/" + id }

// items visits every item that is data. Revision 0 is the current one.
func (k Keyspace) items(ctx context.Context, revision int64, visit func([]storage.Item) error) error {
	own := func(item storage.Item) bool { return !k.IsData(item.Key) }
	err := k.Store.Range(ctx, storage.RangeRequest{Span: k.span(), Revision: revision}, func(page storage.Page) error {
		return visit(slices.DeleteFunc(slices.Clone(page.Items), own))
	})
	if errors.Is(err, storage.ErrCompacted) {
		return fmt.Errorf("%w while it was being read; lengthen the backend's compactionInterval, or stop its servers",
			err)
	}
	return err
}

// At reads the keyspace at a revision. With 0, each reading is at the revision then current.
func (k Keyspace) At(revision int64) Entries {
	return func(ctx context.Context, visit func(Entry) error) error {
		return k.items(ctx, revision, func(items []storage.Item) error {
			entries := make([]*Entry, len(items))
			lookUps, ctx := errgroup.WithContext(ctx)
			lookUps.SetLimit(inFlight)
			for i, item := range items {
				lookUps.Go(func() (err error) {
					entries[i], err = k.entryOf(ctx, item)
					return err
				})
			}
			if err := lookUps.Wait(); err != nil {
				return err
			}
			for _, entry := range entries {
				if entry == nil {
					continue
				}
				if err := visit(*entry); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// entryOf returns nil for an item that has expired since it was read. A TTL can be asked only of
// the present, where such an item looks like one that never expires.
func (k Keyspace) entryOf(ctx context.Context, item storage.Item) (*Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	left, err := k.Store.TimeToLive(ctx, item.Key)
	if err != nil {
		return nil, fmt.Errorf("reading the TTL of %q: %w", item.Key, err)
	}
	if left == 0 && k.inExpiringFolder(item.Key) {
		now, _, err := k.Store.Get(ctx, item.Key)
		if err != nil || now.Revision != item.Revision {
			return nil, err
		}
	}
	// Whole seconds let etcd share a lease among keys.
	return &Entry{Key: item.Key, Value: item.Value, TTL: (left + time.Second - 1).Truncate(time.Second)}, nil
}

func (k Keyspace) inExpiringFolder(key string) bool {
	for _, folder := range expiringFolders {
		if strings.HasPrefix(key[len(k.Prefix):], folder) {
			return true
		}
	}
	return false
}

// WrittenAfter returns the first key that was written after revision, or "" if there is none.
func (k Keyspace) WrittenAfter(ctx context.Context, revision int64) (key string, err error) {
	err = k.items(ctx, 0, func(items []storage.Item) error {
		for _, item := range items {
			if item.Revision > revision {
				key = item.Key
				return errEnough
			}
		}
		return nil
	})
	if key != "" {
		return key, nil
	}
	return "", err
}
