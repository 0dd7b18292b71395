package registry

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Delete removes an object, or marks it as being deleted if a grace period or a finalizer keeps it.
// The flag reports that it is gone. Nil options mean no grace period.
func (o *Objects) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc,
	options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if options == nil {
		options = metav1.NewDeleteOptions(0)
	}
	d := deletion{Objects: o, validate: validate, options: options, asked: options.DeepCopy()}
	d.target = target(ctx, name, options.DryRun)
	result, err := o.collection.Write(ctx, d.target, d.compute)
	if d.graceOver && (errors.Is(err, storage.ErrFull) || errors.Is(err, store.ErrTooLarge)) {
		d.skipMark = true
		result, err = o.collection.Write(ctx, d.target, d.compute)
	}
	if err != nil {
		return nil, false, err
	}
	if d.graceOver {
		if d.target.DryRun {
			return result.Object, true, nil
		}
		if result, err = d.finish(ctx, result.Object); err != nil {
			return nil, false, err
		}
	}
	if !result.Removed || o.ReturnsDeleted {
		return result.Object, result.Removed, nil
	}
	metadata, err := meta.Accessor(result.Object)
	if err != nil {
		return nil, false, err
	}
	resource := o.collection.Resource(ctx)
	details := &metav1.StatusDetails{Name: name, Group: resource.Group, Kind: resource.Resource, UID: metadata.GetUID()}
	return &metav1.Status{Status: metav1.StatusSuccess, Details: details}, true, nil
}

type deletion struct {
	*Objects
	target   store.Target
	validate rest.ValidateObjectFunc
	// The strategy fills in options, and admission reads them there; each try starts from asked.
	options, asked *metav1.DeleteOptions
	// graceOver is set when the object was marked with no time left. Its watchers see the mark
	// first, and then the removal.
	graceOver bool
	// skipMark removes such an object in one step. A store with no room for the mark takes the removal.
	skipMark bool
}

func (d *deletion) compute(ctx context.Context, current runtime.Object) (store.Change, error) {
	d.graceOver = false
	if current == nil {
		return store.Change{}, d.collection.NotFound(ctx, d.target.Name)
	}
	d.asked.DeepCopyInto(d.options)
	marked := current.DeepCopyObject()
	graceful, pending, err := rest.BeforeDelete(d.Rules.Delete, ctx, marked, d.options)
	if err != nil || pending {
		return store.Change{}, err
	}
	if d.validate != nil {
		if err := d.validate(ctx, current); err != nil {
			return store.Change{}, err
		}
	}
	metadata, err := meta.Accessor(marked)
	if err != nil {
		return store.Change{}, err
	}
	SetPropagationFinalizer(metadata, d.propagation(ctx, metadata))
	kept := len(metadata.GetFinalizers()) > 0 || !d.removable(marked)
	due := graceful && !kept && *d.options.GracePeriodSeconds == 0
	switch {
	case due && d.skipMark:
		return d.removal(ctx, current, d.target.DryRun)
	case graceful:
		d.graceOver = due
	case kept:
		markDeleting(metadata, time.Now())
	default:
		return d.removal(ctx, current, d.target.DryRun)
	}
	return store.Change{Object: marked, Purpose: store.Deletion}, nil
}

// finish removes an object that was just marked. Someone else may have been quicker, and may even
// have made another object of the same name.
func (d *deletion) finish(ctx context.Context, marked runtime.Object) (store.Result, error) {
	markedMeta, err := meta.Accessor(marked)
	if err != nil {
		return store.Result{}, err
	}
	remove := func(ctx context.Context, current runtime.Object) (store.Change, error) {
		metadata, exists := current.(metav1.Object)
		if !exists || metadata.GetUID() != markedMeta.GetUID() {
			return store.Change{}, d.collection.NotFound(ctx, d.target.Name)
		}
		if len(metadata.GetFinalizers()) > 0 {
			return store.Change{}, nil
		}
		return d.removal(ctx, current, false)
	}
	result, err := d.collection.Write(ctx, d.target, remove)
	if apierrors.IsNotFound(err) {
		return store.Result{Object: marked, Removed: true}, nil
	}
	return result, err
}

// markDeleting starts a deletion that only finalizers hold up. The generation moves so that
// controllers, which watch it, notice.
func markDeleting(metadata metav1.Object, now time.Time) {
	since := metadata.GetDeletionTimestamp()
	if generation := metadata.GetGeneration(); since == nil && generation > 0 {
		metadata.SetGeneration(generation + 1)
	}
	if since == nil || since.After(now) {
		metadata.SetDeletionTimestamp(&metav1.Time{Time: now})
	}
	metadata.SetDeletionGracePeriodSeconds(new(int64))
}

// DeleteCollection deletes each selected object, and returns them as they were listed.
func (o *Objects) DeleteCollection(ctx context.Context, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions,
	selection *metainternal.ListOptions) (runtime.Object, error) {
	return o.deleteEach(ctx, o, validate, options, selection)
}

func (o *Objects) deleteEach(ctx context.Context, deleter rest.GracefulDeleter, validate rest.ValidateObjectFunc,
	options *metav1.DeleteOptions, selection *metainternal.ListOptions) (runtime.Object, error) {
	list, err := o.List(ctx, selection)
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(object runtime.Object) error {
		metadata, err := meta.Accessor(object)
		if err == nil {
			_, _, err = deleter.Delete(ctx, metadata.GetName(), validate, options.DeepCopy())
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return list, nil
}
