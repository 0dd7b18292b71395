package storage

import (
	"context"
	"fmt"
)

// MaxValueBytes is the largest value that a store should take, whatever the write's key and guard.
// It is above the host's limit for new objects, so that any stored object can be marked and copied.
const MaxValueBytes = 2 << 20

// Space is what a Store also implements if it can tell and give back the space that it takes.
// Call it through UsageOf and Shrink.
type Space interface {
	// Usage is called every few seconds, so its cost must not grow with the store.
	Usage(ctx context.Context) (Usage, error)

	// Shrink gives the space that compaction has freed back to the file system. It changes no item
	// and forgets no history. Other calls may have to wait for it. It should leave no compacted value in
	// the store's files: the host relies on that once it has sealed Secrets that were in the clear.
	Shrink(ctx context.Context) error
}

// Usage is the space that a store takes, in bytes.
type Usage struct {
	// Size is what the store's files take.
	Size int64
	// Used is the part that items and their history take.
	Used int64
	// Quota is the value of Used at which puts are refused, by a setting or for lack of disk. It is
	// 0 if the store knows of no bound.
	Quota int64
}

var errNoSpace = fmt.Errorf("%w: it can't tell or give back the space that it takes", ErrUnsupported)

// UsageOf returns the store's usage, or ErrUnsupported.
func UsageOf(ctx context.Context, store Store) (Usage, error) {
	if space, ok := store.(Space); ok {
		return space.Usage(ctx)
	}
	return Usage{}, errNoSpace
}

// Shrink shrinks the store, or fails with ErrUnsupported.
func Shrink(ctx context.Context, store Store) error {
	if space, ok := store.(Space); ok {
		return space.Shrink(ctx)
	}
	return errNoSpace
}
