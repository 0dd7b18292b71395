package registry

import (
	"context"
	"errors"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// generatedNameTries is how many random names are tried before a create gives up.
const generatedNameTries = 8

var errVersionOnCreate = errors.New("resourceVersion should not be set on objects to be created")

// Create stores a new object. It leaves the one passed in as it was.
func (o *Objects) Create(ctx context.Context, object runtime.Object, validate rest.ValidateObjectFunc,
	options *metav1.CreateOptions) (runtime.Object, error) {
	metadata, err := meta.Accessor(object)
	if err != nil {
		return nil, err
	}
	var dryRun []string
	if options != nil {
		dryRun = options.DryRun
	}
	generated := metadata.GetName() == "" && metadata.GetGenerateName() != ""
	for try := 1; ; try++ {
		name := metadata.GetName()
		if generated {
			name = o.Rules.Create.GenerateName(metadata.GetGenerateName())
		}
		created, err := o.createNamed(ctx, target(ctx, name, dryRun), object, validate)
		if !generated || try == generatedNameTries || !apierrors.IsAlreadyExists(err) {
			return created, err
		}
	}
}

func (o *Objects) createNamed(ctx context.Context, target store.Target, template runtime.Object,
	validate rest.ValidateObjectFunc) (runtime.Object, error) {
	var object runtime.Object
	computed := false
	compute := func(ctx context.Context, current runtime.Object) (store.Change, error) {
		computed = true
		if current != nil {
			return store.Change{}, o.alreadyExists(ctx, target.Name, object, current)
		}
		object = template.DeepCopyObject()
		metadata, err := meta.Accessor(object)
		if err != nil {
			return store.Change{}, err
		}
		metadata.SetName(target.Name)
		change, err := o.creation(ctx, object, metadata, validate, target.DryRun)
		version, _ := strconv.ParseUint(metadata.GetResourceVersion(), 10, 64)
		if err == nil && version != 0 && !target.DryRun {
			err = errVersionOnCreate
		}
		return change, err
	}
	target.LikelyAbsent = true
	result, err := o.collection.Write(ctx, target, compute)
	if !computed && apierrors.IsBadRequest(err) {
		// The name can't be a key. Validation says why, with every other problem of the object.
		change, invalid := compute(ctx, nil)
		abandon(ctx, change)
		if invalid != nil {
			return nil, invalid
		}
	}
	if created, ok := result.Object.(metav1.Object); ok && target.DryRun {
		// With no revision of its own, a dry run echoes the client's.
		created.SetResourceVersion(object.(metav1.Object).GetResourceVersion())
	}
	return result.Object, err
}

// creation readies object for its first write.
func (o *Objects) creation(ctx context.Context, object runtime.Object, metadata metav1.Object,
	validate rest.ValidateObjectFunc, dryRun bool) (store.Change, error) {
	rest.FillObjectMetaSystemFields(metadata)
	claim, err := o.claim(ctx, object, nil, dryRun)
	if err == nil {
		err = beforeCreate(ctx, o.Rules.Create, object)
	}
	if err == nil && validate != nil {
		err = validate(ctx, object.DeepCopyObject())
	}
	return store.Change{Object: object, Purpose: o.purposeOfKind(ctx, object, nil), Claim: claim}, err
}

func (o *Objects) alreadyExists(ctx context.Context, name string, object, current runtime.Object) error {
	taken := apierrors.NewAlreadyExists(o.collection.Resource(ctx), name)
	err := rest.CheckGeneratedNameError(ctx, o.Rules.Create, taken, object)
	exists, isStatus := errors.AsType[*apierrors.StatusError](err)
	if holder, ok := current.(metav1.Object); ok && isStatus && holder.GetDeletionTimestamp() != nil {
		exists.ErrStatus.Message = "object is being deleted: " + exists.ErrStatus.Message
	}
	return err
}

// abandon gives back the claim of a change that the store will never see.
func abandon(ctx context.Context, change store.Change) {
	if change.Claim.Settle != nil {
		change.Claim.Settle(context.WithoutCancel(ctx), store.NotCommitted)
	}
}
