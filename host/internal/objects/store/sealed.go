package store

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/watch"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Items keep their values as they are stored, and are opened only to be decoded. So fingerprints and memos
// work on sealed values as on any other, and what a memo has is never opened again.

// ClosedError is a value that can't be opened or sealed for now. Unlike an UnreadableError, it says
// nothing against the value.
type ClosedError struct{ Cause error }

func (e *ClosedError) Error() string { return e.Cause.Error() }

func (e *ClosedError) Unwrap() error { return e.Cause }

// Status implements apierrors.APIStatus.
func (e *ClosedError) Status() metav1.Status {
	return apierrors.NewServiceUnavailable(e.Error()).Status()
}

// Opened is an item whose value is not sealed, and so needs no key.
type Opened storage.Item

// Open fails with a ClosedError or an UnreadableError. A KMS provider's own timeout bounds it.
func (c *Collection) Open(item storage.Item) (Opened, error) {
	opened, _, err := c.open(context.Background(), item)
	return opened, err
}

func (c *Collection) open(ctx context.Context, item storage.Item) (_ Opened, stale bool, err error) {
	item.Value, stale, err = c.sealer.Open(ctx, item.Key, item.Value)
	switch {
	case errors.Is(err, sealing.ErrClosed):
		return Opened{}, false, &ClosedError{err}
	case err != nil:
		return Opened{}, false, &UnreadableError{Key: item.Key, Revision: item.Revision, Cause: err}
	}
	return Opened(item), stale, nil
}

// Decode returns item as a client may see it, with item's revision as its resourceVersion.
func (c *Collection) Decode(item storage.Item) (runtime.Object, error) {
	opened, err := c.Open(item)
	if err != nil {
		return nil, err
	}
	return c.DecodeOpened(opened)
}

// InHistory explains an error that a watch has met. A key is dropped once no object needs it, and then
// the history under it is as good as compacted: only a new list gets past it.
func InHistory(err error) error {
	if errors.Is(err, sealing.ErrMissingKey) {
		return apierrors.NewResourceExpired("The resourceVersion for the provided watch is too old: " + err.Error())
	}
	return err
}

// rejudge applies the filter to the changes that the feed passed on only because it could not read them.
// A value that was closed may be open by now, and must not reach a watcher that did not select it.
func (w *Watch) rejudge(changes []watch.Change) ([]watch.Change, error) {
	if !w.filter.NeedsValues() {
		return changes, nil
	}
	return watch.Rejudge(changes, func(version *watch.Version) (bool, error) {
		attributes, err := w.collection.describe(version.Item)
		if _, closed := errors.AsType[*ClosedError](err); closed {
			return false, err
		}
		return err != nil || w.filter.Matches(attributes), nil
	})
}
