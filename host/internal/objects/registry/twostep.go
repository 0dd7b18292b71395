package registry

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// TwoStep deletes a kind whose objects hold others. The first request only marks an object, so that
// its content can be cleared. A later one deletes it like any other, once it is Removable.
type TwoStep struct {
	*Objects
	// Mark adds the kind's own signs of termination to an object that has its deletion timestamp.
	Mark func(object runtime.Object, options *metav1.DeleteOptions)
	// Marked, if set, runs after a mark has been stored.
	Marked func(ctx context.Context, object runtime.Object)
	// PreconditionFailed begins the message of that conflict.
	PreconditionFailed string
}

// Delete implements rest.GracefulDeleter.
func (t TwoStep) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc,
	options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	options = cmp.Or(options.DeepCopy(), &metav1.DeleteOptions{})
	target, first := target(ctx, name, options.DryRun), false
	mark := func(ctx context.Context, current runtime.Object) (store.Change, error) {
		metadata, exists := current.(metav1.Object)
		if !exists {
			return store.Change{}, t.collection.NotFound(ctx, name)
		}
		if mismatch := store.Unmet(options.Preconditions, metadata); mismatch != nil {
			cause := fmt.Errorf("%s: %w", t.PreconditionFailed, mismatch)
			return store.Change{}, apierrors.NewConflict(t.collection.Resource(ctx), name, cause)
		}
		first = metadata.GetDeletionTimestamp() == nil
		if !first {
			return store.Change{}, nil
		}
		if validate != nil {
			if err := validate(ctx, current); err != nil {
				return store.Change{}, err
			}
		}
		metadata.SetDeletionTimestamp(new(metav1.Now()))
		t.Mark(current, options)
		return store.Change{Object: current, Purpose: store.Deletion}, nil
	}
	result, err := t.collection.Write(ctx, target, mark)
	if err != nil {
		return nil, false, err
	}
	if first && t.Marked != nil && !target.DryRun {
		t.Marked(ctx, result.Object)
	}
	if first || !t.removable(result.Object) {
		return result.Object, false, nil
	}
	// The UID keeps this from removing a successor of the same name, whose content would be stranded.
	options.Preconditions = cmp.Or(options.Preconditions, &metav1.Preconditions{})
	options.Preconditions.UID = new(result.Object.(metav1.Object).GetUID())
	return t.Objects.Delete(ctx, name, validate, options)
}

// DeleteCollection takes each selected object one step further, and returns them as they were listed.
func (t TwoStep) DeleteCollection(ctx context.Context, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions,
	selection *metainternal.ListOptions) (runtime.Object, error) {
	return t.deleteEach(ctx, t, validate, options, selection)
}
