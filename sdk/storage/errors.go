package storage

import "errors"

// The errors of the contract. Wrap them to add detail: errors.Is finds them on both sides of the
// process boundary, and the text crosses with them.
var (
	// ErrCompacted means that the revision asked for is older than the store's history.
	ErrCompacted = errors.New("revision has been compacted")
	// ErrFutureRevision means that the store has not reached the revision asked for.
	ErrFutureRevision = errors.New("revision is in the future")
	// ErrTooLarge means that the store refuses a value of that size.
	ErrTooLarge = errors.New("value is too large")
	// ErrFull means that the store has no room for the write. Reads still work. So do deletes
	// and compaction, unless the disk under the store has no room at all.
	ErrFull = errors.New("storage is full")
	// ErrOutcomeUnknown means that a commit may or may not have been applied. Never repeat it blindly.
	ErrOutcomeUnknown = errors.New("outcome of the write is unknown")
	// ErrUnavailable means that the store could not be reached and the call had no effect.
	ErrUnavailable = errors.New("storage is unavailable")
	// ErrInvalid means that the request breaks the contract, as an empty key does.
	ErrInvalid = errors.New("invalid storage request")
	// ErrUnsupported means that this store can't do what was asked.
	ErrUnsupported = errors.New("not supported by this storage")
)
