package server

import (
	"context"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/cachefallback"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
)

// cachePlugin is the entry under plugins that serves reads from memory.
const cachePlugin = "cacher"

// useCache sends reads to the cache plugin whenever it is enabled and answers, until stop is called.
func (h *host) useCache(reads *cachefallback.Store) (stop func(), err error) {
	client, err := cache.Dial(h.plugins.Socket(cachePlugin))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go h.enabled.Plugin(cachePlugin).While(ctx, func(ctx context.Context) { reads.Use(ctx, client, h.logger) })
	return func() {
		cancel()
		_ = client.Close() // It never fails.
	}, nil
}
