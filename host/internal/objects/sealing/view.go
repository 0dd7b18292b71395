package sealing

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// View returns a store as the plugins that read objects need it: with its values open. A damaged
// value is passed on as it is, and one that is closed fails the call.
func (s *Sealer) View(store storage.Store) storage.Store { return view{store, s} }

type view struct {
	storage.Store
	sealer *Sealer
}

var _ storage.Space = view{}

func (v view) open(ctx context.Context, key string, value []byte) ([]byte, error) {
	if len(value) == 0 {
		return value, nil
	}
	opened, _, err := v.sealer.Open(ctx, key, value)
	switch {
	case errors.Is(err, ErrClosed):
		return nil, fmt.Errorf("%w: %w", storage.ErrUnavailable, err)
	case err != nil:
		return value, nil //nolint:nilerr // Its reader finds it unreadable, which it is.
	}
	return opened, nil
}

func (v view) Get(ctx context.Context, key string) (storage.Item, int64, error) {
	item, revision, err := v.Store.Get(ctx, key)
	if err == nil {
		item.Value, err = v.open(ctx, key, item.Value)
	}
	return item, revision, err
}

func (v view) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	return v.Store.Range(ctx, request, func(page storage.Page) (err error) {
		page.Items = slices.Clone(page.Items)
		for i, item := range page.Items {
			if page.Items[i].Value, err = v.open(ctx, item.Key, item.Value); err != nil {
				return err
			}
		}
		return yield(page)
	})
}

func (v view) Commit(ctx context.Context, write storage.Write) (outcome storage.Outcome, err error) {
	if !write.Delete {
		if write.Value, err = v.sealer.Seal(ctx, write.Key, write.Value); errors.Is(err, ErrClosed) {
			err = fmt.Errorf("%w: %w", storage.ErrUnavailable, err)
		}
	}
	if err == nil {
		outcome, err = v.Store.Commit(ctx, write)
	}
	if outcome.Committed && !write.Delete {
		v.sealer.Stored(write.Key, write.Value)
	}
	if err == nil && !outcome.Committed {
		outcome.Current.Value, err = v.open(ctx, write.Key, outcome.Current.Value)
	}
	return outcome, err
}

func (v view) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	watcher, err := v.Store.Watch(ctx, request)
	if err != nil {
		return nil, err
	}
	return viewWatcher{watcher, v, ctx}, nil
}

func (v view) Usage(ctx context.Context) (storage.Usage, error) { return storage.UsageOf(ctx, v.Store) }

func (v view) Shrink(ctx context.Context) error { return storage.Shrink(ctx, v.Store) }

type viewWatcher struct {
	storage.Watcher
	view view
	ctx  context.Context
}

func (w viewWatcher) Next() (storage.Batch, error) {
	batch, err := w.Watcher.Next()
	batch.Events = slices.Clone(batch.Events)
	for i := 0; i < len(batch.Events) && err == nil; i++ {
		event := &batch.Events[i]
		if event.Value, err = w.view.open(w.ctx, event.Key, event.Value); err == nil {
			event.Previous, err = w.view.open(w.ctx, event.Key, event.Previous)
		}
	}
	if errors.Is(err, ErrMissingKey) {
		// A key is dropped once no object needs it, and then the history under it is as good as gone.
		err = fmt.Errorf("%w: %s", storage.ErrCompacted, err.Error())
	}
	if err != nil {
		return storage.Batch{}, err
	}
	return batch, nil
}
