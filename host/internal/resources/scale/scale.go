// Package scale serves an object's replica count as a Scale, for built-in and custom kinds alike.
// A write happens inside the object's own update loop, so it is validated, retried and owned like
// any other change to that count.
package scale

import (
	"cmp"
	"context"
	"fmt"
	"math"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
)

// Kind is what the subresource's bodies hold.
var Kind = autoscalingv1.SchemeGroupVersion.WithKind("Scale")

// unset stands in for a missing count while a Scale is patched, to show if the patch left it.
const unset = math.MinInt32

// Counts is what a Scale shows of an object, besides its identity.
type Counts struct {
	// Desired is nil if the object states none.
	Desired *int32
	Status  autoscalingv1.ScaleStatus
}

// Mapping says where a kind keeps its counts.
type Mapping struct {
	// Paths leads to the desired count, in each API version under which a manager may own it.
	Paths      managedfields.ResourcePathMappings
	Read       func(object runtime.Object) (Counts, error)
	SetDesired func(object runtime.Object, replicas int32) error
	// Check, if set, may refuse a change. It is given Scales in hub form.
	Check func(ctx context.Context, after, before runtime.Object) error
}

// Serve gives subresource its verbs, which work on parent's objects.
func Serve(subresource, parent *catalog.Resource, mapping Mapping) {
	s := &scaler{Mapping: mapping, subresource: subresource, parent: parent}
	subresource.Get, subresource.Update = s, s
}

type scaler struct {
	Mapping
	subresource, parent *catalog.Resource
}

func (s *scaler) New() runtime.Object { return s.subresource.New() }

func (s *scaler) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := s.parent.Stored.Get(ctx, name, options)
	if err != nil {
		return nil, err
	}
	counts, err := s.Read(object)
	if err != nil {
		return nil, err
	}
	if counts.Desired == nil {
		return nil, apierrors.NewInternalError(s.aboutDesired("does not exist"))
	}
	return s.show(object, 0)
}

// Update forces no create, not even for an apply, and admission sees only Scales.
func (s *scaler) Update(ctx context.Context, name string, request rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc,
	validate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	validateScales := func(ctx context.Context, next, previous runtime.Object) error {
		after, err := s.show(next, 0)
		if err != nil {
			return err
		}
		before, err := s.show(previous, 0)
		if err != nil {
			return err
		}
		return validate(ctx, after, before)
	}
	object, _, err := s.parent.Update.Update(ctx, name, rescale{request, s}, nil, validateScales, false, options)
	if err != nil {
		return nil, false, err
	}
	scale, err := s.show(object, 0)
	return scale, false, err
}

// show returns object's Scale in hub form, with otherwise in the place of a missing count.
func (s *scaler) show(object runtime.Object, otherwise int32) (runtime.Object, error) {
	counts, err := s.Read(object)
	if err != nil {
		return nil, err
	}
	from, scale := object.(metav1.Object), &autoscalingv1.Scale{Status: counts.Status}
	scale.Namespace, scale.Name, scale.UID = from.GetNamespace(), from.GetName(), from.GetUID()
	scale.ResourceVersion, scale.CreationTimestamp = from.GetResourceVersion(), from.GetCreationTimestamp()
	scale.Spec.Replicas = ptr.Deref(counts.Desired, otherwise)
	return s.subresource.Model.UnsafeConvertor.ConvertToVersion(scale, s.subresource.Hub())
}

func (s *scaler) aboutDesired(problem string) error {
	return fmt.Errorf("the spec replicas field %q %s", s.Paths[s.parent.GroupVersion.String()], problem)
}

// rescale turns a request to change a Scale into one to change its object.
type rescale struct {
	rest.UpdatedObjectInfo
	*scaler
}

func (r rescale) UpdatedObject(ctx context.Context, current runtime.Object) (runtime.Object, error) {
	next := current.DeepCopyObject()
	metadata := next.(metav1.Object)
	owners := managedfields.NewScaleHandler(metadata.GetManagedFields(), r.parent.GroupVersion, r.Paths)
	wanted, err := r.wanted(ctx, next, owners)
	if err != nil {
		return nil, err
	}
	if wanted.Spec.Replicas == unset {
		return nil, apierrors.NewBadRequest(r.aboutDesired("cannot be empty").Error())
	}
	entries, err := owners.ToParent(wanted.ManagedFields)
	if err != nil {
		return nil, err
	}
	metadata.SetManagedFields(entries)
	metadata.SetResourceVersion(cmp.Or(wanted.ResourceVersion, metadata.GetResourceVersion()))
	return next, r.SetDesired(next, wanted.Spec.Replicas)
}

// wanted returns what the request makes of object's Scale.
func (r rescale) wanted(ctx context.Context, object runtime.Object,
	owners *managedfields.ScaleHandler) (*autoscalingv1.Scale, error) {
	before, err := r.show(object, unset)
	if err != nil {
		return nil, err
	}
	entries, err := owners.ToSubresource()
	if err != nil {
		return nil, err
	}
	before.(metav1.Object).SetManagedFields(entries)
	after, err := r.UpdatedObjectInfo.UpdatedObject(ctx, before)
	if err == nil && r.Check != nil {
		err = r.Check(ctx, after, before)
	}
	if err != nil {
		return nil, err
	}
	wanted := &autoscalingv1.Scale{}
	return wanted, r.subresource.Model.Convertor.Convert(after, wanted, nil)
}
