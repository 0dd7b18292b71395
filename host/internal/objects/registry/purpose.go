package registry

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// PurposeFunc knows the writes of one kind that a full store must take. previous is nil for a create.
type PurposeFunc func(ctx context.Context, next, previous runtime.Object) store.Purpose

func (o *Objects) purposeOfKind(ctx context.Context, next, previous runtime.Object) store.Purpose {
	if o.Purpose == nil {
		return store.Ordinary
	}
	return o.Purpose(ctx, next, previous)
}

// purposeOfUpdate finds the steps of a deletion that every kind has. Controllers report on an object
// that is being deleted before they let it go, and stop if they can't.
func (o *Objects) purposeOfUpdate(next, previous metav1.Object) store.Purpose {
	deleting := previous.GetDeletionTimestamp() != nil
	finalized := len(next.GetFinalizers()) < len(previous.GetFinalizers())
	switch {
	case deleting && (finalized || o.subresource):
		return store.Upkeep
	case deleting, finalized, len(next.GetOwnerReferences()) < len(previous.GetOwnerReferences()):
		return store.Release
	}
	return store.Ordinary
}
