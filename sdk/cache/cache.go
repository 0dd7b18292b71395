// Package cache is the contract between Bulkhead and the plugin that serves reads from memory.
//
// A cache is the read half of a store, plus selectors. Whatever it answers, the store held at the
// revision named. It may decline any request, since its caller can always ask the store, and it
// should do so rather than wait for more than a moment.
//
// A resource is named by the prefix of its keys, such as "/registry/pods/". Values are Kubernetes
// objects in JSON or protobuf. Slices that cross this interface are never modified afterwards.
package cache

import (
	"context"
	"errors"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

var (
	// ErrNotHeld means that the cache is warming or behind, leaves the resource uncached, or does
	// not reach back to the revision. It says nothing about what the store holds.
	ErrNotHeld = errors.New("not held by the cache")
	// ErrUnavailable is a client's error when the plugin could not be reached.
	ErrUnavailable = errors.New("the cache is unavailable")
)

// Cache is what a cache plugin implements. All methods are safe for concurrent use.
type Cache interface {
	// Revision returns how far the cache has followed the store. It fails while the cache warms.
	// The host asks each second, and leaves a cache that stays behind the store for a few seconds
	// without advancing. So it must pass revisions that changed none of its keys, too.
	Revision(ctx context.Context) (int64, error)

	// Get returns the key's item and the revision that it was read at, which is atLeast or later.
	// An absent key is no error: its item has Revision 0.
	Get(ctx context.Context, resource, key string, atLeast int64) (item storage.Item, revision int64, err error)

	// Range reads the selected items in key order at one revision. It calls yield at least once,
	// with pages of bounded size, and stops at yield's first error, which it returns.
	Range(ctx context.Context, request RangeRequest, yield func(Page) error) error

	// Watch follows the resource's keys in a span, as a store does. Where the cache lacks the
	// events that come next, Watch or the watcher's Next fails with ErrNotHeld.
	Watch(ctx context.Context, resource string, request storage.WatchRequest) (storage.Watcher, error)
}

// RangeRequest selects what Range reads: the resource's keys in Span that meet every requirement.
type RangeRequest struct {
	Resource string
	Span     storage.Span
	// Revision is the oldest revision that will do or, with Exact, the only one. The store must
	// have reached it.
	Revision int64
	Exact    bool
	// Limit is the most items to return, undecided ones aside; 0 means no limit.
	Limit  int64
	Labels []LabelRequirement
	Fields []FieldRequirement
	// Skim allows items that have a fingerprint in the place of their value. A Cache can ignore it:
	// the SDK makes the exchange on the way to the wire.
	Skim bool
}

// LabelRequirement asks that an object has a label.
type LabelRequirement struct {
	Key string
	// Values, if there are any, are those that the label may have.
	Values []string
	// Negated selects exactly the objects that would otherwise not be.
	Negated bool
}

// FieldRequirement asks that a string field has a value. An absent field is empty.
type FieldRequirement struct {
	Path  Path
	Value string
}

// Path leads to a field that is worth an index. Each request carries it, so that a new process
// needs no telling.
type Path = stored.Path

// Page is a run of a Range's items.
type Page struct {
	// Revision is the revision that the whole range is read at.
	Revision int64
	Items    []Item
	// Remaining is set on the last page only: how many keys of the span, selected or not, Limit
	// left unread.
	Remaining int64
}

// Item is a stored item that a Range selected.
type Item struct {
	storage.Item
	// Undecided marks a value in which the cache could not read what the requirements ask about.
	// It is returned whatever they are, since leaving it out could hide an object.
	Undecided bool
	// Skimmed, unless it is 0, stands for the value. An undecided item always has its value.
	Skimmed Fingerprint
}
