// Package storage is the contract between Bulkhead and the plugin that holds its data.
//
// A store knows keys, opaque values and one revision: an integer, at least 1, that rises with
// every commit. Keys are arbitrary non-empty bytes and sort bytewise. Slices that cross this
// interface, in either direction, are never modified afterwards by either side.
package storage

import (
	"context"
	"time"
)

// Store is what a storage plugin implements and what its clients call. All methods are safe for
// concurrent use, and all but Watch are linearizable.
type Store interface {
	// Get returns the key's current item and the store's revision at that moment. An absent key
	// is no error: its item has Revision 0.
	Get(ctx context.Context, key string) (item Item, revision int64, err error)

	// Range reads a span in key order at one revision. It calls yield at least once, even for an
	// empty span, with pages of bounded size, and stops at yield's first error, which it returns.
	// It fails with ErrCompacted, perhaps after some pages, or with ErrFutureRevision.
	Range(ctx context.Context, request RangeRequest, yield func(Page) error) error

	// Revision returns the current revision.
	Revision(ctx context.Context) (int64, error)

	// Watch follows a span. The watcher lives until ctx ends or it is closed.
	Watch(ctx context.Context, request WatchRequest) (Watcher, error)

	// Commit applies one compare-and-swap, durably. A failed comparison is an Outcome, not an
	// error. After ErrOutcomeUnknown the write may have been applied, or may be later; after any
	// other error, a context's included, it surely was not and never will be.
	Commit(ctx context.Context, write Write) (Outcome, error)

	// TimeToLive returns how long the key has left, or 0 if it is absent or does not expire.
	TimeToLive(ctx context.Context, key string) (time.Duration, error)

	// Compact lets the store forget what only reads before revision, and watches that start
	// before it, would need. Compacting to an already compacted revision succeeds; one not yet
	// reached fails with ErrFutureRevision. A full store takes puts again as soon as this has freed room.
	Compact(ctx context.Context, revision int64) error

	// RaiseRevision makes the current revision at least revision, changing no item, and compacts
	// the history before it. It is meant for restores: open watches may fail. A store that can't
	// do it fails with ErrUnsupported.
	RaiseRevision(ctx context.Context, revision int64) error
}

// Item is one key and its value.
type Item struct {
	Key   string
	Value []byte
	// Revision is the revision of the commit that wrote Value, or 0 if the key is absent.
	Revision int64
}

// Span is the keys from Start up to, but not including, End. An empty End has no upper bound.
type Span struct {
	Start, End string
}

// Prefix returns the span of all keys that begin with prefix.
func Prefix(prefix string) Span {
	end := []byte(prefix)
	for i := len(end) - 1; i >= 0; i-- {
		if end[i] < 0xff {
			end[i]++
			return Span{Start: prefix, End: string(end[:i+1])}
		}
	}
	return Span{Start: prefix}
}

// Single returns the span that holds only key.
func Single(key string) Span {
	return Span{Start: key, End: key + "\x00"}
}

// After returns the part of the span that follows key.
func (s Span) After(key string) Span {
	return Span{Start: max(s.Start, key+"\x00"), End: s.End}
}

// Contains reports whether key lies in the span.
func (s Span) Contains(key string) bool {
	return key >= s.Start && (s.End == "" || key < s.End)
}

// RangeRequest selects what Range reads.
type RangeRequest struct {
	Span Span
	// Revision is the revision to read at; 0 means the current one.
	Revision int64
	// Limit is the most items to return over all pages; 0 means no limit.
	Limit int64
}

// Page is a run of consecutive items of a Range.
type Page struct {
	// Revision is the revision that the whole range is read at.
	Revision int64
	Items    []Item
	// Remaining is set on the last page only: how many keys of the span Limit left unread.
	Remaining int64
}

// WatchRequest selects what Watch follows.
type WatchRequest struct {
	Span Span
	// After is the last revision that the caller already knows, at least 1: events start at the
	// next one. It may lie in the future.
	After int64
}

// Watcher is an ordered stream of changes, with no gap and no duplicate. A watcher that is not
// read holds bounded memory and delays nothing else.
type Watcher interface {
	// Next blocks for the next batch. Only one goroutine may call it. Any error is final:
	// ErrCompacted means that the history it needs is gone, and after any other a new watch from
	// the last batch's Revision continues the stream.
	Next() (Batch, error)

	// RequestProgress asks that Next return a batch whose Revision is at least revision soon after
	// the store has reached it, even if nothing in the span changed. It does not block, may be
	// called from any goroutine, and does nothing if such a batch was already returned.
	RequestProgress(revision int64)

	// Close ends the watch and unblocks Next. It may be called more than once.
	Close()
}

// Batch is the events of zero or more whole revisions: a revision is never split, so a revision
// number alone says where to resume. A batch with no events is a progress mark.
type Batch struct {
	Events []Event
	// Revision promises that every event up to and including it has now been delivered. It never
	// falls from one batch to the next, nor below the request's After.
	Revision int64
}

// Event is one change of one key.
type Event struct {
	Key      string
	Revision int64
	// Deleted marks a removal, by Commit or by expiry. Value is then empty.
	Deleted bool
	Value   []byte
	// Previous is the value that this event replaced, written at PreviousRevision. That is 0
	// exactly when the event created the key.
	Previous         []byte
	PreviousRevision int64
}

// Write is a put or a delete that applies only if its comparisons hold.
type Write struct {
	Key string
	// IfRevision is the revision that the key's item must have; 0 means that it must be absent.
	IfRevision int64
	// Delete removes the key instead of storing Value. It needs an IfRevision above 0.
	Delete bool
	Value  []byte
	// TTL, if positive, removes the key no sooner than that long after this write. Each write
	// replaces the key's TTL.
	TTL time.Duration
	// Guard, if it has a Key, is compared as well.
	Guard Guard
	// UseReserve marks a put that leads to room being made. A store that is full to other puts takes
	// it from a bounded reserve, and fails with ErrFull once that is spent too.
	UseReserve bool
}

// Guard is a second key that a Write depends on but does not change.
type Guard struct {
	Key string
	// Revision is the revision that the key's item must have; 0 means that it must be absent.
	Revision int64
}

// Outcome is the known result of a Commit.
type Outcome struct {
	Committed bool
	// Revision is the revision of the commit or, if a comparison failed, the store's at that moment.
	Revision int64
	// Current is the item under the write's key when a comparison failed.
	Current Item
	// GuardFailed reports that the guard's comparison failed, whether or not the key's did too.
	GuardFailed bool
}
