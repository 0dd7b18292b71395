// Package scale serves a workload's replica count as a Scale. A write happens inside the workload's
// own update loop, so it is validated, retried and owned like any other change to spec.replicas.
package scale

import (
	"context"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/autoscaling"
	"k8s.io/kubernetes/pkg/apis/autoscaling/validation"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

// Scaler is the scale subresource of one kind.
type Scaler struct {
	objects  *registry.Objects
	parent   schema.GroupVersionResource
	workload Workload
	paths    managedfields.ResourcePathMappings
}

// New returns the subresource of parent, whose objects are of workload's kind.
func New(objects *registry.Objects, parent schema.GroupVersionResource, workload Workload) *Scaler {
	paths := managedfields.ResourcePathMappings{}
	for _, version := range workload.ownerVersions {
		paths[version] = fieldpath.MakePathOrDie("spec", "replicas")
	}
	return &Scaler{objects: objects.Subresource(objects.Rules.Update), parent: parent, workload: workload, paths: paths}
}

// New returns an empty Scale.
func (*Scaler) New() runtime.Object { return &autoscaling.Scale{} }

// GroupVersionKind tells declarative validation which Scale this is.
func (*Scaler) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return autoscalingv1.SchemeGroupVersion.WithKind("Scale")
}

// Get implements rest.Getter.
func (s *Scaler) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := s.objects.Get(ctx, name, options)
	if err != nil {
		return nil, err
	}
	return s.project(object)
}

// Update implements rest.Updater. It never creates, and admission sees only Scales.
func (s *Scaler) Update(ctx context.Context, name string, request rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc, validate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	validateScales := func(ctx context.Context, next, previous runtime.Object) error {
		if validate == nil {
			return nil
		}
		nextScale, err := s.project(next)
		if err != nil {
			return err
		}
		previousScale, err := s.project(previous)
		if err != nil {
			return err
		}
		return validate(ctx, nextScale, previousScale)
	}
	object, _, err := s.objects.Update(ctx, name, rescale{request, s, name}, rest.ValidateAllObjectFunc, validateScales, false, options)
	if err != nil {
		return nil, false, err
	}
	scale, err := s.project(object)
	return scale, false, err
}

func (s *Scaler) project(object runtime.Object) (*autoscaling.Scale, error) {
	workload := s.workload.parts(object)
	selector, err := metav1.LabelSelectorAsSelector(workload.selector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	scale := &autoscaling.Scale{}
	scale.Namespace, scale.Name = workload.meta.Namespace, workload.meta.Name
	scale.UID, scale.ResourceVersion = workload.meta.UID, workload.meta.ResourceVersion
	scale.CreationTimestamp = workload.meta.CreationTimestamp
	scale.Spec.Replicas = *workload.desired
	scale.Status = autoscaling.ScaleStatus{Replicas: workload.observed, Selector: selector.String()}
	return scale, nil
}

// rescale turns a request to change a Scale into one to change its workload.
type rescale struct {
	rest.UpdatedObjectInfo
	scaler *Scaler
	name   string
}

func (r rescale) UpdatedObject(ctx context.Context, current runtime.Object) (runtime.Object, error) {
	s := r.scaler
	next := current.DeepCopyObject()
	workload := s.workload.parts(next)
	before, err := s.project(next)
	if err != nil {
		return nil, err
	}
	owners := managedfields.NewScaleHandler(workload.meta.ManagedFields, s.parent.GroupVersion(), s.paths)
	if before.ManagedFields, err = owners.ToSubresource(); err != nil {
		return nil, err
	}
	requested, err := r.UpdatedObjectInfo.UpdatedObject(ctx, before)
	if err != nil {
		return nil, err
	}
	after, ok := requested.(*autoscaling.Scale)
	if !ok {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("expected input object type to be Scale, but %T", requested))
	}
	if problems := validation.ValidateScaleUpdate(ctx, after, before, legacyscheme.Scheme, s); len(problems) > 0 {
		return nil, apierrors.NewInvalid(autoscaling.Kind("Scale"), r.name, problems)
	}
	if after.UID != "" && after.UID != workload.meta.UID {
		resource := schema.GroupResource{Group: s.parent.Group, Resource: s.parent.Resource + "/scale"}
		//nolint:staticcheck // The capital is part of the wire message.
		return nil, apierrors.NewConflict(resource, r.name, fmt.Errorf("Precondition failed: UID in precondition: %v, UID in object meta: %v", after.UID, workload.meta.UID))
	}

	*workload.desired = after.Spec.Replicas
	workload.meta.ResourceVersion = after.ResourceVersion
	if workload.meta.ManagedFields, err = owners.ToParent(after.ManagedFields); err != nil {
		return nil, err
	}
	return next, nil
}
