package builtin

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	corehub "k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/utils/ptr"
	merge "sigs.k8s.io/structured-merge-diff/v6/schema"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/fieldschema"
)

// kube-apiserver builds its merge schema from its OpenAPI. Ours must say the same about every kind.
func TestMergeSchemaMatchesKubernetesOpenAPI(t *testing.T) {
	read := published(t)
	served := build(t)
	definitions := map[string]*spec.Schema{}
	for _, group := range served.Groups() {
		for _, version := range group.Versions {
			file := "openapi-spec/v3/apis__" + group.Name + "__" + version.Name + "_openapi.json"
			if group.Name == "" {
				file = "openapi-spec/v3/api__v1_openapi.json"
			}
			var document struct{ Components spec3.Components }
			read(file, &document)
			maps.Copy(definitions, document.Components.Schemas)
		}
	}
	theirs, err := managedfields.NewTypeConverter(definitions, false)
	if err != nil {
		t.Fatal(err)
	}
	merged := slices.DeleteFunc(resources(served), func(r *catalog.Resource) bool { return r.Connect != nil })
	byGroup := map[string][]schema.GroupVersionKind{}
	for _, r := range merged {
		byGroup[r.GroupVersion.Group] = append(byGroup[r.GroupVersion.Group], r.Kind)
	}
	converters := map[string]managedfields.TypeConverter{}
	for group, kinds := range byGroup {
		if converters[group], err = fieldschema.New(legacyscheme.Scheme, kinds); err != nil {
			t.Fatal(err)
		}
	}
	for _, r := range merged {
		kind, ours := r.Kind, converters[r.GroupVersion.Group]
		empty := &unstructured.Unstructured{}
		empty.SetGroupVersionKind(kind)
		want, err := theirs.ObjectToTyped(empty)
		if err != nil {
			t.Fatal(err)
		}
		got, err := ours.ObjectToTyped(empty)
		if err != nil {
			t.Fatal(err)
		}
		comparison{t, want.Schema(), got.Schema(), map[string]bool{}}.types(kind.Kind, want.TypeRef(), got.TypeRef())
	}

	retired := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "apps/v1beta2", "kind": "Deployment"}}
	if _, err := converters["apps"].ObjectToTyped(retired); !runtime.IsNotRegisteredError(err) {
		t.Errorf("a version that is not served: got %v, want the error that drops its managers", err)
	}
}

type comparison struct {
	*testing.T
	theirs, ours *merge.Schema
	// entered holds the named types on the way here, since a JSON schema contains itself.
	entered map[string]bool
}

func (c comparison) types(path string, theirs, ours merge.TypeRef) {
	if name := theirs.NamedType; name != nil {
		if c.entered[*name] {
			return
		}
		c.entered[*name] = true
		defer delete(c.entered, *name)
	}
	want, _ := c.theirs.Resolve(theirs)
	got, _ := c.ours.Resolve(ours)
	switch name := ptr.Deref(theirs.NamedType, ""); {
	case strings.HasPrefix(name, "__untyped"):
		// These types contain themselves, so the walk stops here.
		if got.Scalar == nil || !want.Map.Equals(got.Map) || !want.List.Equals(got.List) {
			c.Errorf("%s is not %s", path, name)
		}
		return
	case strings.HasSuffix(name, ".IntOrString"):
		// Theirs lets a list or a map through, to be refused when it is decoded.
		want.List, want.Map = nil, nil
	}
	switch {
	case (want.Scalar == nil) != (got.Scalar == nil), (want.List == nil) != (got.List == nil),
		(want.Map == nil) != (got.Map == nil):
		c.Errorf("%s has another shape: got %+v, want %+v", path, got, want)
	case want.Scalar != nil:
		if *want.Scalar != *got.Scalar {
			c.Errorf("%s is %s, want %s", path, *got.Scalar, *want.Scalar)
		}
	case want.List != nil:
		if want.List.ElementRelationship != got.List.ElementRelationship ||
			strings.Join(want.List.Keys, ",") != strings.Join(got.List.Keys, ",") {
			c.Errorf("%s merges differently: got %+v, want %+v", path, got.List, want.List)
		}
		c.types(path+"[]", want.List.ElementType, got.List.ElementType)
	case want.Map != nil:
		if (want.Map.ElementRelationship == merge.Atomic) != (got.Map.ElementRelationship == merge.Atomic) ||
			len(want.Map.Fields) != len(got.Map.Fields) {
			c.Errorf("%s differs in atomicity or in its number of fields", path)
		}
		c.types(path+".*", want.Map.ElementType, got.Map.ElementType)
		for _, field := range want.Map.Fields {
			ourField, _ := got.Map.FindField(field.Name)
			c.types(path+"."+field.Name, field.Type, ourField.Type)
		}
	}
}

func TestAppliersDoNotOwnWhatTheStrategyResets(t *testing.T) {
	served := build(t)
	pods := schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	const spec, status = `"f:spec":{"f:hostname":{}}`, `"f:status":{"f:reason":{}}`
	for subresource, want := range map[string]string{"": spec, "status": status, "resize": spec + "," + status,
		"ephemeralcontainers": spec + "," + status} {
		r := served.Find(pods, subresource)
		manager, err := r.FieldManager()
		if err != nil {
			t.Fatal(err)
		}
		applied, err := manager.Apply(r.New(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "Pod", "spec": map[string]any{"hostname": "a"},
			"status": map[string]any{"reason": "b"},
		}}, "test", false)
		if err != nil {
			t.Fatal(err)
		}
		accessor, err := meta.Accessor(applied)
		if err != nil {
			t.Fatal(err)
		}
		entry := accessor.GetManagedFields()[0]
		if got := entry.FieldsV1.GetRawString(); got != "{"+want+"}" || entry.Subresource != subresource {
			t.Errorf("pods/%s: owns %s through %q, want {%s}", subresource, got, entry.Subresource, want)
		}
	}
}

func TestAnEventKeepsOnlyTheManagersOfTheGroupThatWroteLast(t *testing.T) {
	served := build(t)
	event := &corehub.Event{}
	for _, group := range []string{"", "events.k8s.io", ""} {
		r := served.Find(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "events"}, "")
		manager, err := r.FieldManager()
		if err != nil {
			t.Fatal(err)
		}
		next := event.DeepCopy()
		next.Labels = labels.Merge(next.Labels, labels.Set{"writer" + strconv.Itoa(len(next.Labels)): "x"})
		updated, err := manager.Update(event, next, "test")
		if err != nil {
			t.Fatal(err)
		}
		event = updated.(*corehub.Event)
		if got := event.ManagedFields; len(got) != 1 || got[0].APIVersion != r.GroupVersion.String() {
			t.Fatalf("after a write through %s: %v", r.GroupVersion, got)
		}
	}
}
