package builtin

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/apps"
	autoscalingapi "k8s.io/kubernetes/pkg/apis/autoscaling"
	"k8s.io/kubernetes/pkg/apis/autoscaling/validation"
	"k8s.io/kubernetes/pkg/apis/core"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/scale"
)

// replicas points into a workload, at what its Scale shows.
type replicas struct {
	desired  *int32
	observed int32
	selector *metav1.LabelSelector
}

func replicasOf(workload runtime.Object) replicas {
	switch o := workload.(type) {
	case *apps.Deployment:
		return replicas{&o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector}
	case *apps.ReplicaSet:
		return replicas{&o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector}
	case *apps.StatefulSet:
		return replicas{&o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector}
	}
	o := workload.(*core.ReplicationController) // Defaulting gives every stored one its replicas.
	return replicas{o.Spec.Replicas, o.Status.Replicas, &metav1.LabelSelector{MatchLabels: o.Spec.Selector}}
}

// scalable adds the scale subresource. A manager may own spec.replicas under any of ownerVersions.
func (b *builder) scalable(ownerVersions ...string) func(*catalog.Resource) []*catalog.Resource {
	return func(parent *catalog.Resource) []*catalog.Resource {
		paths := managedfields.ResourcePathMappings{}
		for _, version := range ownerVersions {
			paths[version] = fieldpath.MakePathOrDie("spec", "replicas")
		}
		resource := b.subresource(parent, "scale", scale.Kind)
		resource.Table = parent.Table
		scale.Serve(resource, parent, scale.Mapping{
			Paths: paths, Read: readCounts, SetDesired: setDesired, Check: scaleRules{resource}.check,
		})
		return []*catalog.Resource{resource}
	}
}

func readCounts(workload runtime.Object) (scale.Counts, error) {
	found := replicasOf(workload)
	selector, err := metav1.LabelSelectorAsSelector(found.selector)
	if err != nil {
		return scale.Counts{}, apierrors.NewBadRequest(err.Error())
	}
	counts := scale.Counts{Desired: found.desired}
	counts.Status.Replicas, counts.Status.Selector = found.observed, selector.String()
	return counts, nil
}

func setDesired(workload runtime.Object, desired int32) error {
	*replicasOf(workload).desired = desired
	return nil
}

// scaleRules validates a workload's Scale. That of a custom resource is validated only as its object.
type scaleRules struct{ resource *catalog.Resource }

// GroupVersionKind tells declarative validation which Scale this is.
func (scaleRules) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind { return scale.Kind }

func (s scaleRules) check(ctx context.Context, next, previous runtime.Object) error {
	after, before := next.(*autoscalingapi.Scale), previous.(*autoscalingapi.Scale)
	if problems := validation.ValidateScaleUpdate(ctx, after, before, legacyscheme.Scheme, s); len(problems) > 0 {
		return apierrors.NewInvalid(scale.Kind.GroupKind(), before.Name, problems)
	}
	if mismatch := store.Unmet(store.Expect(after.UID, ""), before); mismatch != nil {
		name := schema.GroupResource{Group: s.resource.GroupVersion.Group, Resource: s.resource.Path()}
		//nolint:staticcheck // The capital is part of the wire message.
		return apierrors.NewConflict(name, before.Name, fmt.Errorf("Precondition failed: %w", mismatch))
	}
	return nil
}
