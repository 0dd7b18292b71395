// Package definition writes CustomResourceDefinitions. A write takes effect before it is answered,
// and a deletion goes in two steps, so that the custom resources can be removed in between.
package definition

import (
	"context"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

var resource = apiextensions.Resource("customresourcedefinitions")

// Written is told of each stored definition, and may hold the answer until it has taken effect.
type Written func(ctx context.Context, written *apiextensions.CustomResourceDefinition)

// Verbs serves the writes of definitions.
type Verbs struct {
	*registry.Objects
	written Written
}

// New returns the verbs over the stored definitions. written may be nil.
func New(definitions *registry.Objects, written Written) *Verbs { return &Verbs{definitions, written} }

func (v *Verbs) report(ctx context.Context, object runtime.Object, dryRun []string) {
	if stored, ok := object.(*apiextensions.CustomResourceDefinition); ok && v.written != nil && len(dryRun) == 0 {
		v.written(ctx, stored)
	}
}

// Create implements rest.Creater.
func (v *Verbs) Create(ctx context.Context, object runtime.Object, validate rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	created, err := v.Objects.Create(ctx, object, validate, options)
	v.report(ctx, created, options.DryRun)
	return created, err
}

// Update implements rest.Updater.
func (v *Verbs) Update(ctx context.Context, name string, source rest.UpdatedObjectInfo, validateCreate rest.ValidateObjectFunc, validateUpdate rest.ValidateObjectUpdateFunc, forceCreate bool, options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	updated, created, err := v.Objects.Update(ctx, name, source, validateCreate, validateUpdate, forceCreate, options)
	v.report(ctx, updated, options.DryRun)
	return updated, created, err
}

// Delete marks a definition as terminating. One that is marked already is deleted like any object.
func (v *Verbs) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	marked := false
	target := store.Target{Name: name, DryRun: len(options.DryRun) > 0}
	result, err := v.Collection().Write(ctx, target, func(ctx context.Context, current runtime.Object) (store.Change, error) {
		if current == nil {
			return store.Change{}, apierrors.NewNotFound(resource, name)
		}
		crd := current.(*apiextensions.CustomResourceDefinition)
		if err := checkPreconditions(options.Preconditions, crd); err != nil {
			return store.Change{}, err
		}
		if marked = crd.DeletionTimestamp == nil; !marked {
			return store.Change{}, nil
		}
		if err := validate(ctx, crd); err != nil {
			return store.Change{}, err
		}
		terminate(crd)
		return store.Change{Object: crd}, nil
	})
	if err != nil {
		return nil, false, err
	}
	if marked {
		v.report(ctx, result.Object, options.DryRun)
		return result.Object, false, nil
	}
	// The UID keeps this from removing a successor of the same name, whose objects would be stranded.
	pinned := options.DeepCopy()
	if pinned.Preconditions == nil {
		pinned.Preconditions = &metav1.Preconditions{}
	}
	pinned.Preconditions.UID = new(result.Object.(metav1.Object).GetUID())
	return v.Objects.Delete(ctx, name, validate, pinned)
}

// DeleteCollection deletes each selected definition as Delete does, and returns them as they were listed.
func (v *Verbs) DeleteCollection(ctx context.Context, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions, listOptions *metainternal.ListOptions) (runtime.Object, error) {
	list, err := v.List(ctx, listOptions)
	if err != nil {
		return nil, err
	}
	for _, crd := range list.(*apiextensions.CustomResourceDefinitionList).Items {
		if _, _, err := v.Delete(ctx, crd.Name, validate, options); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return list, nil
}

func terminate(crd *apiextensions.CustomResourceDefinition) {
	crd.DeletionTimestamp = new(metav1.Now())
	if !apiextensions.CRDHasFinalizer(crd, apiextensions.CustomResourceCleanupFinalizer) {
		crd.Finalizers = append(crd.Finalizers, apiextensions.CustomResourceCleanupFinalizer)
	}
	apiextensions.SetCRDCondition(crd, apiextensions.CustomResourceDefinitionCondition{
		Type: apiextensions.Terminating, Status: apiextensions.ConditionTrue, Reason: "InstanceDeletionPending",
		Message: "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon",
	})
}

func checkPreconditions(wanted *metav1.Preconditions, crd *apiextensions.CustomResourceDefinition) error {
	mismatch := func(field, want, have string) error {
		return apierrors.NewConflict(resource, crd.Name, fmt.Errorf("precondition failed: %[1]s in precondition: %[2]s, %[1]s in object meta: %[3]s", field, want, have))
	}
	switch {
	case wanted == nil:
	case wanted.UID != nil && *wanted.UID != crd.UID:
		return mismatch("UID", string(*wanted.UID), string(crd.UID))
	case wanted.ResourceVersion != nil && *wanted.ResourceVersion != crd.ResourceVersion:
		return mismatch("ResourceVersion", *wanted.ResourceVersion, crd.ResourceVersion)
	}
	return nil
}
