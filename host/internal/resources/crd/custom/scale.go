package custom

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/fieldschema"
)

// unsetReplicas stands in for a missing count while a Scale is patched, to show if the patch left it.
const unsetReplicas = math.MinInt32

var (
	scaleKind        = autoscalingv1.SchemeGroupVersion.WithKind("Scale")
	scaleSerializers = serializer.NewCodecFactory(scheme.Scheme)
	scaleColumns     = []apiextensionsv1.CustomResourceColumnDefinition{
		{Name: "Desired", Type: "integer", Description: "Number of desired replicas", JSONPath: ".spec.replicas"},
		{Name: "Available", Type: "integer", Description: "Number of actual replicas", JSONPath: ".status.replicas"},
		ageColumn,
	}
	scaleFields = sync.OnceValues(func() (*managedfields.FieldManager, error) {
		types, err := fieldschema.New(scheme.Scheme, []schema.GroupVersionKind{scaleKind})
		if err != nil {
			return nil, err
		}
		return managedfields.NewDefaultCRDFieldManager(types, scheme.Scheme, scheme.Scheme, scheme.Scheme, scaleKind, scaleKind.GroupVersion(), "scale", nil)
	})
)

func (f *Family) serveScale(v *version, parent *catalog.Resource, objects writer) *catalog.Resource {
	s := &scaler{objects: objects, version: parent.GroupVersion, paths: v.scale, owned: managedfields.ResourcePathMappings{}}
	for _, other := range f.versions {
		var path fieldpath.Path
		if other.scale != nil {
			for _, name := range steps(other.scale.SpecReplicasPath) {
				path = append(path, fieldpath.PathElement{FieldName: &name})
			}
		}
		s.owned[other.kind.GroupVersion().String()] = path
	}
	return &catalog.Resource{
		GroupVersion: parent.GroupVersion, Name: parent.Name, Subresource: "scale", Kind: scaleKind, Namespaced: parent.Namespaced, Custom: true,
		Model: &catalog.Model{
			Serializers: scaleSerializers, Creater: scheme.Scheme, Typer: scheme.Scheme, Defaulter: scheme.Scheme,
			Convertor: scheme.Scheme, UnsafeConvertor: scheme.Scheme, Equivalents: f.model.Equivalents,
		},
		New: s.New, FieldManager: scaleFields, Table: table(scaleColumns), Get: s, Update: s,
	}
}

func steps(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }

// scaler shows the fields that a definition names as a Scale, and writes inside the object's own
// update loop.
type scaler struct {
	objects writer
	version schema.GroupVersion
	paths   *apiextensions.CustomResourceSubresourceScale
	owned   managedfields.ResourcePathMappings
}

func (*scaler) New() runtime.Object { return &autoscalingv1.Scale{} }

// project also reports whether the object has a desired count.
func (s *scaler) project(object runtime.Object) (*autoscalingv1.Scale, bool, error) {
	custom := object.(*unstructured.Unstructured)
	desired, found, err := unstructured.NestedInt64(custom.Object, steps(s.paths.SpecReplicasPath)...)
	if err != nil {
		return nil, false, err
	}
	observed, _, err := unstructured.NestedInt64(custom.Object, steps(s.paths.StatusReplicasPath)...)
	if err != nil {
		return nil, false, err
	}
	scale := &autoscalingv1.Scale{}
	scale.SetGroupVersionKind(scaleKind)
	scale.Namespace, scale.Name, scale.UID = custom.GetNamespace(), custom.GetName(), custom.GetUID()
	scale.ResourceVersion, scale.CreationTimestamp = custom.GetResourceVersion(), custom.GetCreationTimestamp()
	scale.Spec.Replicas, scale.Status.Replicas = int32(desired), int32(observed)
	if path := s.paths.LabelSelectorPath; path != nil && *path != "" {
		scale.Status.Selector, _, err = unstructured.NestedString(custom.Object, steps(*path)...)
	}
	return scale, found, err
}

func (s *scaler) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := s.objects.readable.Get(ctx, name, options)
	if err != nil {
		return nil, err
	}
	scale, found, err := s.project(object)
	if err == nil && !found {
		err = apierrors.NewInternalError(fmt.Errorf("the spec replicas field %q does not exist", s.paths.SpecReplicasPath))
	}
	return scale, err
}

// Update never creates, and admission sees only Scales.
func (s *scaler) Update(ctx context.Context, name string, request rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc, validate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	validateScales := func(ctx context.Context, next, previous runtime.Object) error {
		nextScale, _, err := s.project(next)
		if err != nil {
			return err
		}
		previousScale, _, err := s.project(previous)
		if err != nil {
			return err
		}
		return validate(ctx, nextScale, previousScale)
	}
	object, _, err := s.objects.Update(ctx, name, rescale{request, s}, rest.ValidateAllObjectFunc, validateScales, false, options)
	if err != nil {
		return nil, false, err
	}
	scale, _, err := s.project(object)
	return scale, false, err
}

// rescale turns a request to change a Scale into one to change its object.
type rescale struct {
	rest.UpdatedObjectInfo
	*scaler
}

func (r rescale) UpdatedObject(ctx context.Context, current runtime.Object) (runtime.Object, error) {
	next := current.DeepCopyObject().(*unstructured.Unstructured)
	before, found, err := r.project(next)
	if err != nil {
		return nil, err
	}
	if !found {
		before.Spec.Replicas = unsetReplicas
	}
	owners := managedfields.NewScaleHandler(next.GetManagedFields(), r.version, r.owned)
	if before.ManagedFields, err = owners.ToSubresource(); err != nil {
		return nil, err
	}
	requested, err := r.UpdatedObjectInfo.UpdatedObject(ctx, before)
	if err != nil {
		return nil, err
	}
	after, ok := requested.(*autoscalingv1.Scale)
	switch {
	case !ok:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("wrong object passed to Scale update: %v", requested))
	case after.Spec.Replicas == unsetReplicas:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the spec replicas field %q cannot be empty", r.paths.SpecReplicasPath))
	case after.ResourceVersion != "":
		next.SetResourceVersion(after.ResourceVersion)
	}
	entries, err := owners.ToParent(after.ManagedFields)
	if err != nil {
		return nil, err
	}
	next.SetManagedFields(entries)
	return next, unstructured.SetNestedField(next.Object, int64(after.Spec.Replicas), steps(r.paths.SpecReplicasPath)...)
}
