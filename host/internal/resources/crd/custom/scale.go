package custom

import (
	"strings"
	"sync"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/fieldschema"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/scale"
)

var (
	scaleSerializers = serializer.NewCodecFactory(scheme.Scheme)
	scaleColumns     = []apiextensionsv1.CustomResourceColumnDefinition{
		{Name: "Desired", Type: "integer", Description: "Number of desired replicas", JSONPath: ".spec.replicas"},
		{Name: "Available", Type: "integer", Description: "Number of actual replicas", JSONPath: ".status.replicas"},
		ageColumn,
	}
	scaleFields = sync.OnceValues(func() (*managedfields.FieldManager, error) {
		types, err := fieldschema.New(scheme.Scheme, []schema.GroupVersionKind{scale.Kind})
		if err != nil {
			return nil, err
		}
		return managedfields.NewDefaultCRDFieldManager(types, scheme.Scheme, scheme.Scheme, scheme.Scheme, scale.Kind,
			scale.Kind.GroupVersion(), "scale", nil)
	})
)

func (f *Family) serveScale(v *version, parent *catalog.Resource) *catalog.Resource {
	owned := managedfields.ResourcePathMappings{}
	for _, other := range f.versions {
		var path fieldpath.Path
		if other.scale != nil {
			for _, name := range steps(other.scale.SpecReplicasPath) {
				path = append(path, fieldpath.PathElement{FieldName: &name})
			}
		}
		owned[other.kind.GroupVersion().String()] = path
	}
	resource := &catalog.Resource{
		GroupVersion: parent.GroupVersion, Name: parent.Name, Subresource: "scale", Kind: scale.Kind,
		Namespaced: parent.Namespaced, Custom: true, FieldManager: scaleFields, Table: table(scaleColumns),
		New: func() runtime.Object { return &autoscalingv1.Scale{} },
		Model: &catalog.Model{
			Serializers: scaleSerializers, Creater: scheme.Scheme, Typer: scheme.Scheme, Defaulter: scheme.Scheme,
			Convertor: scheme.Scheme, UnsafeConvertor: scheme.Scheme, Equivalents: f.model.Equivalents,
		},
	}
	paths := scalePaths(*v.scale)
	scale.Serve(resource, parent, scale.Mapping{Paths: owned, Read: paths.read, SetDesired: paths.setDesired})
	return resource
}

func steps(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }

// scalePaths is where a definition says that its objects keep their counts.
type scalePaths apiextensions.CustomResourceSubresourceScale

func (p scalePaths) read(object runtime.Object) (counts scale.Counts, err error) {
	content := object.(*unstructured.Unstructured).Object
	desired, found, err := unstructured.NestedInt64(content, steps(p.SpecReplicasPath)...)
	if err != nil {
		return counts, err
	}
	if found {
		counts.Desired = new(int32(desired))
	}
	observed, _, err := unstructured.NestedInt64(content, steps(p.StatusReplicasPath)...)
	counts.Status.Replicas = int32(observed)
	if path := ptr.Deref(p.LabelSelectorPath, ""); err == nil && path != "" {
		counts.Status.Selector, _, err = unstructured.NestedString(content, steps(path)...)
	}
	return counts, err
}

func (p scalePaths) setDesired(object runtime.Object, replicas int32) error {
	content := object.(*unstructured.Unstructured).Object
	return unstructured.SetNestedField(content, int64(replicas), steps(p.SpecReplicasPath)...)
}
