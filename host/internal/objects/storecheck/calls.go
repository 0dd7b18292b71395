package storecheck

import (
	"context"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

var _ storage.Space = (*Bound)(nil)

// Commit implements storage.Store.
func (b *Bound) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	for {
		now := b.standing.Load()
		switch {
		case now.refusal != nil:
			return storage.Outcome{}, now.refusal
		case !now.shared:
			return b.Store.Commit(ctx, write)
		case write.Guard.Key != "":
			return b.commitThenConfirm(ctx, write)
		}
		guarded := write
		guarded.Guard = now.permit
		outcome, err := b.Store.Commit(ctx, guarded)
		// etcd counts the guard towards its limit, which a stored object may be just under.
		tooLarge := errors.Is(err, storage.ErrTooLarge)
		if !tooLarge && !outcome.GuardFailed {
			return outcome, err
		}
		if err := b.Confirm(ctx); err != nil {
			return storage.Outcome{}, err
		}
		if tooLarge {
			return b.commitThenConfirm(ctx, write)
		}
	}
}

// commitThenConfirm is for a write that has no room for the permit as its guard. A permit that is
// there after the commit was there during it, so a migration's copy will hold the write.
func (b *Bound) commitThenConfirm(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	before := b.standing.Load().held
	outcome, err := b.Store.Commit(ctx, write)
	if err != nil {
		return outcome, err
	}
	err = b.Confirm(ctx)
	switch {
	case !outcome.Committed:
		return outcome, err
	case err != nil:
		// Only the text: the cause's own kind would say that the write had no effect.
		return storage.Outcome{}, fmt.Errorf("%w: %s", storage.ErrOutcomeUnknown, err.Error())
	case b.standing.Load().held.Since != before.Since:
		return storage.Outcome{}, fmt.Errorf("%w: the store was restored meanwhile", storage.ErrOutcomeUnknown)
	}
	return outcome, nil
}

// Get implements storage.Store. Clients act on an absence, so that is never taken from the wrong store.
func (b *Bound) Get(ctx context.Context, key string) (storage.Item, int64, error) {
	if err := b.standing.Load().refusal; err != nil {
		return storage.Item{}, 0, err
	}
	item, revision, err := b.Store.Get(ctx, key)
	if err == nil && item.Revision == 0 {
		err = b.Confirm(ctx)
	}
	return item, revision, err
}

// Range implements storage.Store.
func (b *Bound) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	if err := b.standing.Load().refusal; err != nil {
		return err
	}
	confirmed := false
	return b.Store.Range(ctx, request, func(page storage.Page) error {
		if !confirmed {
			if err := b.Confirm(ctx); err != nil {
				return err
			}
			confirmed = true
		}
		return yield(page)
	})
}

// Revision implements storage.Store. Readiness and the cache's current reads begin with it.
func (b *Bound) Revision(ctx context.Context) (int64, error) {
	now := b.standing.Load()
	switch {
	case now.refusal != nil:
		return 0, now.refusal
	case now.shared:
		return b.confirm(ctx)
	}
	return b.Store.Revision(ctx)
}

// Watch implements storage.Store.
func (b *Bound) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	if err := b.standing.Load().refusal; err != nil {
		return nil, err
	}
	return b.Store.Watch(ctx, request)
}

// Compact implements storage.Store.
func (b *Bound) Compact(ctx context.Context, revision int64) error {
	if err := b.Confirm(ctx); err != nil {
		return err
	}
	return b.Store.Compact(ctx, revision)
}

// Usage implements storage.Space.
func (b *Bound) Usage(ctx context.Context) (storage.Usage, error) {
	return storage.UsageOf(ctx, b.Store)
}

// Shrink implements storage.Space.
func (b *Bound) Shrink(ctx context.Context) error { return storage.Shrink(ctx, b.Store) }
