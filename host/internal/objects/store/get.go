package store

import (
	"context"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Get returns the stored item, no older than resourceVersion. With none, it is the current one.
func (c *Collection) Get(ctx context.Context, namespace, name, resourceVersion string) (storage.Item, error) {
	key, err := c.key(namespace, name)
	if err != nil {
		return storage.Item{}, err
	}
	atLeast, err := parseRevision(resourceVersion)
	if err != nil {
		return storage.Item{}, err
	}
	var (
		item     storage.Item
		revision int64
	)
	if resourceVersion == "" {
		item, revision, err = c.backend.Get(ctx, key)
	} else {
		item, revision, err = c.backend.GetStale(ctx, c.prefix, key, atLeast)
	}
	if err == nil && revision < atLeast {
		if err := c.await(ctx, atLeast); err != nil {
			return storage.Item{}, err
		}
		item, _, err = c.backend.Get(ctx, key)
	}
	if err != nil {
		return storage.Item{}, explain(err)
	}
	if item.Revision == 0 {
		return storage.Item{}, c.NotFound(ctx, name)
	}
	item.Key = key
	return item, nil
}
