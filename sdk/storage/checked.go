package storage

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// checked refuses requests that break the contract, so that no backend has to.
type checked struct{ Store }

var errEmptyKey = fmt.Errorf("%w: the key is empty", ErrInvalid)

func atLeast(name string, value, least int64) error {
	if value < least {
		return fmt.Errorf("%w: %s is %d, and must be at least %d", ErrInvalid, name, value, least)
	}
	return nil
}

func (c checked) Get(ctx context.Context, key string) (Item, int64, error) {
	if key == "" {
		return Item{}, 0, errEmptyKey
	}
	return c.Store.Get(ctx, key)
}

func (c checked) TimeToLive(ctx context.Context, key string) (time.Duration, error) {
	if key == "" {
		return 0, errEmptyKey
	}
	return c.Store.TimeToLive(ctx, key)
}

func (c checked) Range(ctx context.Context, request RangeRequest, yield func(Page) error) error {
	if err := cmp.Or(atLeast("Revision", request.Revision, 0), atLeast("Limit", request.Limit, 0)); err != nil {
		return err
	}
	return c.Store.Range(ctx, request, yield)
}

func (c checked) Watch(ctx context.Context, request WatchRequest) (Watcher, error) {
	if err := atLeast("After", request.After, 1); err != nil {
		return nil, err
	}
	return c.Store.Watch(ctx, request)
}

func (c checked) Commit(ctx context.Context, write Write) (Outcome, error) {
	if write.Key == "" {
		return Outcome{}, errEmptyKey
	}
	err := cmp.Or(atLeast("IfRevision", write.IfRevision, 0), atLeast("Guard.Revision", write.Guard.Revision, 0))
	if write.Delete {
		err = cmp.Or(err, atLeast("a delete's IfRevision", write.IfRevision, 1))
	}
	if err != nil {
		return Outcome{}, err
	}
	return c.Store.Commit(ctx, write)
}

func (c checked) Compact(ctx context.Context, revision int64) error {
	if err := atLeast("the revision", revision, 1); err != nil {
		return err
	}
	return c.Store.Compact(ctx, revision)
}

func (c checked) RaiseRevision(ctx context.Context, revision int64) error {
	if err := atLeast("the revision", revision, 1); err != nil {
		return err
	}
	return c.Store.RaiseRevision(ctx, revision)
}
