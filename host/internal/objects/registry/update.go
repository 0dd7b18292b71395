package registry

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/handlers/fieldmanager"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

var errModified = errors.New(
	"the object has been modified; please apply your changes to the latest version and try again")

// Update replaces an object with what source makes of it. It creates the object where the kind or
// forceCreate allows, and removes it when the update drops the last finalizer of a deleted one.
func (o *Objects) Update(ctx context.Context, name string, source rest.UpdatedObjectInfo,
	validateCreate rest.ValidateObjectFunc, validateUpdate rest.ValidateObjectUpdateFunc, forceCreate bool,
	options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	var dryRun []string
	if options != nil {
		dryRun = options.DryRun
	}
	u := update{Objects: o, source: source, validateCreate: validateCreate, validateUpdate: validateUpdate}
	u.target = target(ctx, name, dryRun)
	u.target.Preconditions = source.Preconditions()
	u.mayCreate = !o.subresource && (forceCreate || o.Rules.Update.AllowCreateOnUpdate(ctx))

	result, err := o.collection.Write(ctx, u.target, u.compute)
	if err != nil {
		return nil, false, err
	}
	if result.Removed {
		// The client is shown its own update, which was never stored.
		return u.final, false, nil
	}
	return result.Object, result.Created, nil
}

type update struct {
	*Objects
	target         store.Target
	source         rest.UpdatedObjectInfo
	validateCreate rest.ValidateObjectFunc
	validateUpdate rest.ValidateObjectUpdateFunc
	mayCreate      bool
	// final is the object that the last try's update came to.
	final runtime.Object
}

func (u *update) compute(ctx context.Context, current runtime.Object) (store.Change, error) {
	if current == nil {
		return u.create(ctx)
	}
	currentMeta, err := meta.Accessor(current)
	if err != nil {
		return store.Change{}, err
	}
	next, nextMeta, err := u.updated(ctx, current)
	if err != nil {
		return store.Change{}, err
	}
	if err := u.checkVersion(ctx, nextMeta, currentMeta); err != nil {
		return store.Change{}, err
	}

	var change store.Change
	if change.Claim, err = u.claim(ctx, next, current, u.target.DryRun); err != nil {
		return change, err
	}
	if change.Object, err = u.admit(ctx, next, current); err != nil {
		return change, err
	}
	u.final = change.Object
	if len(nextMeta.GetFinalizers()) == 0 && due(currentMeta) && u.removable(next) {
		abandon(ctx, change)
		return u.removal(ctx, current, u.target.DryRun)
	}
	change.Purpose = cmp.Or(u.purposeOfKind(ctx, next, current), u.purposeOfUpdate(nextMeta, currentMeta))
	return change, nil
}

func (u *update) create(ctx context.Context) (store.Change, error) {
	if !u.mayCreate {
		return store.Change{}, u.collection.NotFound(ctx, u.target.Name)
	}
	empty := u.New()
	if err := u.collection.CheckPreconditions(ctx, u.target, empty); err != nil {
		return store.Change{}, err
	}
	object, metadata, err := u.updated(ctx, empty)
	if err != nil {
		return store.Change{}, err
	}
	rest.WipeObjectMetaSystemFields(metadata)
	return u.creation(ctx, object, metadata, u.validateCreate, u.target.DryRun)
}

func (u *update) updated(ctx context.Context, current runtime.Object) (runtime.Object, metav1.Object, error) {
	next, err := u.source.UpdatedObject(ctx, current)
	if err != nil {
		return nil, nil, err
	}
	metadata, err := meta.Accessor(next)
	return next, metadata, err
}

// checkVersion is the client's side of optimistic concurrency: an update that names a
// resourceVersion applies to that one only.
func (u *update) checkVersion(ctx context.Context, next, current metav1.Object) error {
	var version uint64
	if text := next.GetResourceVersion(); text != "" {
		var err error
		if version, err = strconv.ParseUint(text, 10, 64); err != nil {
			return err
		}
	}
	resource := u.collection.Resource(ctx)
	switch {
	case version == 0 && !u.Rules.Update.AllowUnconditionalUpdate(ctx):
		path := field.NewPath("metadata", "resourceVersion")
		problem := field.Invalid(path, version, "must be specified for an update")
		kind := schema.GroupKind{Group: resource.Group, Kind: resource.Resource}
		return apierrors.NewInvalid(kind, u.target.Name, field.ErrorList{problem})
	case version != 0 && strconv.FormatUint(version, 10) != current.GetResourceVersion():
		return apierrors.NewConflict(resource, u.target.Name, errModified)
	}
	next.SetResourceVersion(current.GetResourceVersion())
	return nil
}

func (u *update) admit(ctx context.Context, next, current runtime.Object) (runtime.Object, error) {
	if err := beforeUpdate(ctx, u.Rules.Update, next, current); err != nil {
		return nil, err
	}
	// Without this, an apply that changes nothing would still write new timestamps.
	next, err := fieldmanager.IgnoreManagedFieldsTimestampsTransformer(ctx, next, current)
	if err == nil && u.validateUpdate != nil {
		err = u.validateUpdate(ctx, next.DeepCopyObject(), current.DeepCopyObject())
	}
	return next, err
}

// due reports whether an object is being deleted and has no grace period left.
func due(metadata metav1.Object) bool {
	grace := metadata.GetDeletionGracePeriodSeconds()
	return metadata.GetDeletionTimestamp() != nil && (grace == nil || *grace == 0)
}
