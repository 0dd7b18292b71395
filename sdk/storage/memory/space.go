package memory

import (
	"context"
	"runtime/debug"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

var _ storage.Space = (*Store)(nil)

func sizeOf(event *storage.Event) int64 { return int64(len(event.Key) + len(event.Value)) }

// Usage implements storage.Space. It counts keys and values, and knows of no bound.
func (s *Store) Usage(ctx context.Context) (storage.Usage, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return storage.Usage{Size: s.used, Used: s.used}, ctx.Err()
}

// Shrink implements storage.Space.
func (s *Store) Shrink(ctx context.Context) error {
	debug.FreeOSMemory()
	return ctx.Err()
}
