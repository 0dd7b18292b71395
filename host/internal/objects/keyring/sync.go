package keyring

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// callTimeout keeps a call that a broken link has swallowed from holding up the others.
const callTimeout = 10 * time.Second

// sighting is the record as it was last read. keys is nil if it was absent, or is to be repaired.
type sighting struct {
	item storage.Item
	keys *Keys
}

func acquire(ctx context.Context, turn chan struct{}) (release func(), _ error) {
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", storage.ErrUnavailable, ctx.Err())
	}
}

// Unlock takes the keys of a store that has some, or else refuses it. It writes nothing.
func (r *Ring) Unlock(ctx context.Context, store storage.Store, prefix string) error {
	if r.options.Local {
		return nil
	}
	release, err := acquire(ctx, r.syncing)
	if err != nil {
		return err
	}
	defer release()
	return r.read(ctx, store, prefix)
}

// Join gives the store this host's keys, if it has none. A full store, or a full disk, must still be
// served, to be emptied, so there the keys stay in their files until Follow finds room.
func (r *Ring) Join(ctx context.Context) error {
	for {
		switch err := r.sync(ctx, nil, true); {
		case errors.Is(err, storage.ErrFull), diskFull(err):
			r.options.Logger.Warn("there is no room to store the cluster's keys yet", "error", err)
			return nil
		case !errors.Is(err, storage.ErrOutcomeUnknown) || ctx.Err() != nil:
			return err
		}
	}
}

// Refresh joins this host's keys with the store's now.
func (r *Ring) Refresh(ctx context.Context) error { return r.update(ctx, nil) }

// update is sync for a running host.
func (r *Ring) update(ctx context.Context, change func(*Keys) (*Keys, error)) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return r.sync(ctx, change, false)
}

// sync makes the store and this host hold the same keys, with a change that counts only once it is stored.
func (r *Ring) sync(ctx context.Context, change func(*Keys) (*Keys, error), starting bool) error {
	if r.options.Local {
		return nil
	}
	release, err := acquire(ctx, r.syncing)
	if err != nil {
		return err
	}
	defer release()
	keyspace := r.link.Keyspace
	for {
		if err := r.read(ctx, keyspace.Store, keyspace.Prefix); err != nil {
			return err
		}
		next := r.Keys()
		if change != nil {
			if next, err = change(next); err != nil {
				return err
			}
		}
		if r.seen.keys != nil && r.seen.keys.digest == next.digest {
			return nil
		}
		if r.seen.keys == nil {
			if next, err = r.found(ctx, next, starting); err != nil {
				return err
			}
		}
		write := storage.Write{
			Key: RecordKey(keyspace.Prefix), IfRevision: r.seen.item.Revision, Value: next.seal(), UseReserve: true,
		}
		outcome, err := keyspace.Store.Commit(ctx, write)
		if err != nil {
			return fmt.Errorf("storing the cluster's keys: %w", err)
		}
		if !outcome.Committed {
			continue
		}
		r.seen = sighting{storage.Item{Value: write.Value, Revision: outcome.Revision}, next}
		r.hold(next)
		if !r.founded.Swap(true) {
			r.options.Logger.Info("the cluster's keys are now in the store; keep a copy of the key that opens them",
				"file", r.folder.path(keyFileName))
		}
		return nil
	}
}

// found prepares keys for a store that has none. The cluster key is durable before the store depends on it,
// but not yet under its name, since another host's may win.
func (r *Ring) found(ctx context.Context, keys *Keys, starting bool) (*Keys, error) {
	if starting {
		empty, err := r.link.Keyspace.Empty(ctx)
		if err != nil {
			return nil, err
		}
		if _, seals := keys.Current(Sealing); empty && !seals {
			keys = keys.add(randomKey(Sealing), Adopted).upgraded()
		} else if !empty && !r.bound && r.seen.item.Revision == 0 {
			// They may be from a store in memory, and this one shared with servers that can't unseal.
			keys = keys.withoutSealing()
		}
	}
	r.filing.Lock()
	defer r.filing.Unlock()
	cluster, _ := keys.Current(Cluster)
	for _, name := range []string{keyFileName, keyFileName + pending} {
		if filed, _ := r.folder.clusterKeys(name); holds(filed, cluster.ID) {
			return keys, nil
		}
	}
	return keys, r.folder.write(keyFileName+pending, EncodeKeyFile([]Key{cluster}), 0o600)
}

// read updates seen, and takes what the store has.
func (r *Ring) read(ctx context.Context, store storage.Store, prefix string) error {
	item, _, err := store.Get(ctx, RecordKey(prefix))
	if err != nil {
		return fmt.Errorf("reading the cluster's keys: %w", err)
	}
	if item.Revision == 0 {
		r.seen = sighting{}
		return nil
	}
	if r.seen.keys != nil && bytes.Equal(item.Value, r.seen.item.Value) {
		r.seen.item = item
		return nil
	}
	// A host's store fails this if it has been swapped for another cluster's, whose keys must not be taken.
	if _, err := store.Revision(ctx); err != nil {
		return fmt.Errorf("reading the cluster's keys: %w", err)
	}
	stored, err := r.open(item.Value)
	switch {
	case errors.Is(err, errDamagedRecord) && r.founded.Load():
		r.options.Logger.Warn("the store's keyring is damaged, and is being written again from this host's")
		r.seen = sighting{item: item}
		return nil
	case err != nil:
		return fmt.Errorf("refusing the store: %w", withAdvice(err))
	}
	next := r.Keys()
	if stored.SameRing(next) {
		if next, err = r.rejudged(next, stored); err != nil {
			return err
		}
		next = next.join(stored)
	} else {
		next = r.enter(stored)
	}
	if next, err = next.completed(r.options.SigningKeyFile); err != nil {
		return err
	}
	r.seen = sighting{item, stored}
	r.hold(next)
	r.founded.Store(true)
	return nil
}

func (r *Ring) open(value []byte) (*Keys, error) {
	record, err := ParseRecord(value)
	if err != nil {
		return nil, err
	}
	cluster, found := record.KeyAmong(r.Keys().Of(Cluster))
	if found {
		return record.Open(cluster)
	}
	r.filing.Lock()
	defer r.filing.Unlock()
	if cluster, err = r.folder.keyFor(record, r.options.SigningKeyFile); err != nil {
		_ = r.folder.remove(keyFileName + pending) // No store will take it now, and if it stays it is passed over.
		return nil, err
	}
	return record.Open(cluster)
}

// enter gives up this host's own keys for the store's. Those that it served the cluster with stay accepted.
func (r *Ring) enter(stored *Keys) *Keys {
	if !r.inherits.Load() || r.founded.Load() {
		return stored
	}
	var filed []Key
	for _, path := range append(r.folder.accountFiles(), r.folder.path(authorityKeyName)) {
		if key, err := readPrivateKey(Account, path); err == nil {
			filed = append(filed, key)
		}
	}
	own := slices.Concat(r.Keys().Of(Authority), r.Keys().Of(Account))
	return stored.trust(slices.DeleteFunc(own, func(key Key) bool { return !holds(filed, key.ID) })...)
}
