package storecopy

import (
	"context"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Fence says that a migration is taking the data elsewhere, or has done so.
type Fence struct {
	// Migration is random. The data directory that runs the migration records it until the hand-over.
	Migration string `json:"migration"`
	// To describes the target, and Since is that of the copy there.
	To    string `json:"to"`
	Since int64  `json:"since"`
}

// Fenced reports whether the store must not be served.
func (i Identity) Fenced() bool { return i.Fence != Fence{} }

// permitKey exists only while hosts may write to that cluster in this store, and guards their writes.
// The identity's key would not do: in two new stores it has the same name and the same revision.
func (k Keyspace) permitKey(id string) string { return k.IdentityKey() + "/" + id }

// Permit returns what guards writes to a store whose identity has been read and is not fenced. Until
// IssuePermit, that is the identity itself.
func (k Keyspace) Permit(ctx context.Context, identity Identity) (storage.Guard, error) {
	key := k.permitKey(identity.ID)
	permit, err := k.read(ctx, key)
	if err != nil || permit.Revision == 0 || identity.Revision == 0 {
		return k.Unchanged(identity), err
	}
	return storage.Guard{Key: key, Revision: permit.Revision}, nil
}

// IssuePermit does nothing if the store has one, or if its identity has changed since it was read.
func (k Keyspace) IssuePermit(ctx context.Context, identity Identity) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	write := storage.Write{Key: k.permitKey(identity.ID), Guard: k.Unchanged(identity), UseReserve: true}
	_, err := k.Store.Commit(ctx, write)
	return err
}

// SetFence fails if the identity has changed since it was read. Once it has returned, no host
// acknowledges another write: the permit is gone, and none can be issued.
func (k Keyspace) SetFence(ctx context.Context, identity Identity, fence Fence) error {
	identity.Fence = fence
	fenced, err := k.SetIdentity(ctx, identity, storage.Guard{})
	if err != nil {
		return err
	}
	return k.removeAll(ctx, storage.Prefix(k.permitKey("")), k.Unchanged(fenced))
}

// LiftFence lifts the fence of that migration, and no other. It returns the identity that the store has then.
func (k Keyspace) LiftFence(ctx context.Context, migration string) (Identity, error) {
	identity, err := k.Identity(ctx)
	if err != nil || migration == "" || identity.Fence.Migration != migration {
		return identity, err
	}
	identity.Fence = Fence{}
	return k.SetIdentity(ctx, identity, storage.Guard{})
}

// disown removes the identity and then the permits, which stops any host that still runs on a target.
func (k Keyspace) disown(ctx context.Context, guard storage.Guard) error {
	if err := k.removeAll(ctx, storage.Single(k.IdentityKey()), guard); err != nil {
		return err
	}
	return k.removeAll(ctx, storage.Prefix(k.permitKey("")), guard)
}

func (k Keyspace) removeAll(ctx context.Context, span storage.Span, guard storage.Guard) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return k.Store.Range(ctx, storage.RangeRequest{Span: span}, func(page storage.Page) error {
		for _, item := range page.Items {
			write := storage.Write{Key: item.Key, IfRevision: item.Revision, Delete: true, Guard: guard}
			if _, err := k.commit(ctx, write); err != nil {
				return err
			}
		}
		return nil
	})
}
