// Package definition writes CustomResourceDefinitions. A write takes effect before it is answered,
// and a deletion goes in two steps, so that the custom resources can be removed in between.
package definition

import (
	"context"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

// Written is told of each stored definition, and may hold the answer until it has taken effect.
type Written func(ctx context.Context, written *apiextensions.CustomResourceDefinition)

// Verbs serves the writes of definitions.
type Verbs struct {
	registry.TwoStep
	written Written
}

// New returns the verbs over the stored definitions. written may be nil.
func New(definitions *registry.Objects, written Written) *Verbs {
	v := &Verbs{written: written}
	v.TwoStep = registry.TwoStep{
		Objects: definitions, Mark: terminate, Marked: v.report, PreconditionFailed: "precondition failed",
	}
	return v
}

func (v *Verbs) report(ctx context.Context, object runtime.Object) {
	if stored, ok := object.(*apiextensions.CustomResourceDefinition); ok && v.written != nil {
		v.written(ctx, stored)
	}
}

// Create implements rest.Creater.
func (v *Verbs) Create(ctx context.Context, object runtime.Object, validate rest.ValidateObjectFunc,
	options *metav1.CreateOptions) (runtime.Object, error) {
	created, err := v.Objects.Create(ctx, object, validate, options)
	if len(options.DryRun) == 0 {
		v.report(ctx, created)
	}
	return created, err
}

// Update implements rest.Updater.
func (v *Verbs) Update(ctx context.Context, name string, source rest.UpdatedObjectInfo,
	validateCreate rest.ValidateObjectFunc, validateUpdate rest.ValidateObjectUpdateFunc, forceCreate bool,
	options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	updated, created, err := v.Objects.Update(ctx, name, source, validateCreate, validateUpdate, forceCreate, options)
	if len(options.DryRun) == 0 {
		v.report(ctx, updated)
	}
	return updated, created, err
}

func terminate(object runtime.Object, _ *metav1.DeleteOptions) {
	crd := object.(*apiextensions.CustomResourceDefinition)
	if !apiextensions.CRDHasFinalizer(crd, apiextensions.CustomResourceCleanupFinalizer) {
		crd.Finalizers = append(crd.Finalizers, apiextensions.CustomResourceCleanupFinalizer)
	}
	apiextensions.SetCRDCondition(crd, apiextensions.CustomResourceDefinitionCondition{
		Type: apiextensions.Terminating, Status: apiextensions.ConditionTrue, Reason: "InstanceDeletionPending",
		Message: "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon",
	})
}
