package store

import (
	"bytes"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Target is the object that a write is about.
type Target struct {
	Namespace, Name string
	// Preconditions are checked against the stored object, if there is one, on every try.
	Preconditions *metav1.Preconditions
	DryRun        bool
	// LikelyAbsent saves a create its read: the first try assumes that there is no object. Compute's
	// error on that try is final, so it must not depend on the assumption.
	LikelyAbsent bool
}

// Compute decides what to do with the current object, which is nil if absent and otherwise the
// function's to modify. It runs again whenever another writer got in between. A claim is settled
// even if it is returned with an error.
type Compute func(ctx context.Context, current runtime.Object) (Change, error)

// Change is a decision: store Object, remove what is there or, with neither, leave it.
type Change struct {
	Object  runtime.Object
	Purpose Purpose
	Remove  bool
	Claim   Claim
}

// Claim ties something outside the object to the fate of one try.
type Claim struct {
	// Guard, if it has a key, must hold for the try to commit.
	Guard storage.Guard
	// Settle, if set, is called once, with a context that outlives the client.
	Settle func(ctx context.Context, fate Fate)
}

// Fate is what became of one try.
type Fate int

// A dry run and a write that changes nothing count as NotCommitted.
const (
	NotCommitted Fate = iota
	Committed
	Unknown
)

// Result is a finished write.
type Result struct {
	// Object is what is stored now or, after a removal, what was. It is nil if there is neither.
	Object           runtime.Object
	Created, Removed bool
}

// Write is the loop behind every change: read, check preconditions, compute, compare-and-swap, and
// on a miss start over from the value that storage returned, until ctx ends. No update is lost,
// because a change commits only on the very revision that it was computed from.
func (c *Collection) Write(ctx context.Context, target Target, compute Compute) (Result, error) {
	key, err := c.key(target.Namespace, target.Name)
	if err != nil {
		return Result{}, err
	}
	w := write{Collection: c, target: target, compute: compute, current: Opened{Key: key}}
	if !target.LikelyAbsent {
		if err := w.read(ctx); err != nil {
			return Result{}, err
		}
	}
	for ctx.Err() == nil {
		if result, err := w.try(ctx); !errors.Is(err, errMissed) {
			return result, err
		}
	}
	return Result{}, ctx.Err()
}

var errMissed = errors.New("the object changed meanwhile")

type write struct {
	*Collection
	target  Target
	compute Compute
	// current has no value if the stored one did not open, and unopened is then the reason.
	current  Opened
	unopened error
	// stale says that current is not sealed as it would be now, so that storing the same object is a change.
	stale bool
	// confirmed is false while current is only an assumption.
	confirmed bool
}

func (w *write) read(ctx context.Context) error {
	item, _, err := w.backend.Get(ctx, w.current.Key)
	if err != nil {
		return explain(err)
	}
	w.learn(ctx, item)
	return nil
}

func (w *write) learn(ctx context.Context, item storage.Item) {
	var opened Opened
	item.Key, w.stale, w.unopened = w.current.Key, false, nil
	if item.Revision != 0 {
		opened, w.stale, w.unopened = w.open(ctx, item)
	}
	w.current.Value, w.current.Revision, w.confirmed = opened.Value, item.Revision, true
}

func (w *write) decodeCurrent() (runtime.Object, error) {
	if w.unopened != nil {
		return nil, w.unopened
	}
	return w.decodeStored(w.current)
}

func (w *write) try(ctx context.Context) (Result, error) {
	object, err := w.checkedCurrent(ctx)
	if err != nil {
		return Result{}, err
	}
	change, err := w.compute(ctx, object)
	fate := NotCommitted
	if settle := change.Claim.Settle; settle != nil {
		// A client that hangs up must not turn a known outcome into an unknown one, and leak the claim.
		var cancel context.CancelFunc
		ctx, cancel = outliveClient(ctx)
		defer cancel()
		defer func() { settle(ctx, fate) }()
	}
	if err != nil {
		return Result{}, err
	}

	exists, stores := w.current.Revision != 0, change.Object != nil && !change.Remove
	value := w.current.Value
	if stores {
		if value, err = w.encode(change.Object); err != nil {
			return Result{}, err
		}
	}
	result := Result{Removed: change.Remove && exists, Created: stores && !exists}
	unchanged := !result.Removed && !result.Created && bytes.Equal(value, w.current.Value) && (!stores || !w.stale)

	revision := w.current.Revision
	if unchanged || w.target.DryRun {
		err = w.confirm(ctx)
	} else {
		revision, fate, err = w.commit(ctx, value, change)
	}
	if marked, ok := change.Object.(metav1.Object); ok && change.Purpose == Deletion && errors.Is(err, ErrTooLarge) {
		// The object is at the backend's own limit, so its managers make way for the mark.
		marked.SetManagedFields(nil)
		if value, err = w.encode(change.Object); err == nil {
			revision, fate, err = w.commit(ctx, value, change)
		}
	}
	if err != nil || !exists && !result.Created {
		return Result{}, err
	}
	result.Object, err = w.DecodeOpened(Opened{Key: w.current.Key, Value: value, Revision: revision})
	return result, err
}

func (w *write) checkedCurrent(ctx context.Context) (runtime.Object, error) {
	if w.current.Revision == 0 {
		return nil, nil
	}
	object, err := w.decodeCurrent()
	if err != nil {
		return nil, err
	}
	return object, w.CheckPreconditions(ctx, w.target, object)
}

// confirm stands in for the compare-and-swap when nothing is to be written.
func (w *write) confirm(ctx context.Context) error {
	if w.confirmed {
		return nil
	}
	assumed := w.current.Revision
	if err := w.read(ctx); err != nil {
		return err
	}
	if w.current.Revision != assumed {
		return errMissed
	}
	return nil
}

func (w *write) commit(ctx context.Context, value []byte, change Change) (int64, Fate, error) {
	request := storage.Write{Key: w.current.Key, IfRevision: w.current.Revision, Guard: change.Claim.Guard}
	if request.Delete = change.Remove; !request.Delete {
		sealed, err := w.sealer.Seal(ctx, request.Key, value)
		if err != nil {
			return 0, NotCommitted, explain(err)
		}
		if !w.fits(value, len(sealed), change.Purpose) {
			return 0, NotCommitted, ErrTooLarge
		}
		request.Value, request.TTL, request.UseReserve = sealed, w.kind.TTL, w.usesReserve(value, change)
	}
	outcome, err := w.backend.Commit(ctx, request)
	switch {
	case errors.Is(err, storage.ErrOutcomeUnknown):
		return 0, Unknown, explain(err)
	case err != nil:
		return 0, NotCommitted, explain(err)
	case !outcome.Committed:
		w.learn(ctx, outcome.Current)
		return 0, NotCommitted, errMissed
	case !request.Delete:
		w.sealer.Stored(request.Key, request.Value)
	}
	return outcome.Revision, Committed, nil
}

// RemoveUnreadable deletes a value that can't be decoded, and refuses one that can.
func (c *Collection) RemoveUnreadable(ctx context.Context, target Target) error {
	key, err := c.key(target.Namespace, target.Name)
	if err != nil {
		return err
	}
	w := write{Collection: c, target: target, current: Opened{Key: key}}
	if err := w.read(ctx); err != nil {
		return err
	}
	for {
		if w.current.Revision == 0 {
			return c.NotFound(ctx, target.Name)
		}
		_, err := w.decodeCurrent()
		if err == nil {
			const reason = "unsafe deletion is not allowed because the object is decodable from storage"
			return c.invalidObject(ctx, target, reason)
		}
		if _, unreadable := errors.AsType[*UnreadableError](err); !unreadable {
			return err
		}
		if target.DryRun {
			return nil
		}
		if _, _, err := w.commit(ctx, nil, Change{Remove: true}); !errors.Is(err, errMissed) {
			return err
		}
	}
}

// outliveClient keeps ctx's values and deadline, but not its cancellation.
func outliveClient(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(ctx), deadline)
	}
	return context.WithCancel(ctx)
}
