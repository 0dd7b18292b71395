// Package fieldschema tells field management how the built-in kinds merge, without building the
// OpenAPI definitions. client-go ships a schema for the stored kinds. The rest (Scale, Binding, the
// reviews) have no merge keys outside the types they share with those, so their Go types say it all.
package fieldschema

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/applyconfiguration"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	apiserviceclient "k8s.io/kube-aggregator/pkg/client/applyconfiguration"
	merge "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

type converter struct {
	managedfields.TypeConverter
	types map[schema.GroupVersionKind]typed.ParseableType
}

// New returns a converter for exactly these kinds. Field management drops the managers of any other
// version, which is what should become of a version that is no longer served.
func New(scheme *runtime.Scheme, kinds []schema.GroupVersionKind) (managedfields.TypeConverter, error) {
	shipped, blank := shippedFor(scheme, kinds)
	// A client keeps its schema private, but every typed value points to it.
	sample, err := shipped.ObjectToTyped(blank)
	if err != nil {
		return nil, fmt.Errorf("load the built-in merge schema: %w", err)
	}
	known := sample.Schema()
	types := make(map[schema.GroupVersionKind]typed.ParseableType, len(kinds))
	for _, kind := range kinds {
		object, err := scheme.New(kind)
		if err != nil {
			return nil, err
		}
		reference, err := derive(known, reflect.TypeOf(object))
		if err != nil {
			return nil, fmt.Errorf("derive the merge schema of %s: %w", kind, err)
		}
		types[kind] = typed.ParseableType{Schema: known, TypeRef: reference}
	}
	return &converter{TypeConverter: shipped, types: types}, nil
}

// Preload parses the schema of the built-in kinds, which New would otherwise do on the first write.
func Preload(scheme *runtime.Scheme) { shippedFor(scheme, nil) }

// shippedFor picks the client whose schema covers kinds, and an object that it knows.
func shippedFor(scheme *runtime.Scheme, kinds []schema.GroupVersionKind) (managedfields.TypeConverter, runtime.Object) {
	for _, kind := range kinds {
		if newConverter := ownClients[kind.Group]; newConverter != nil {
			blank := &unstructured.Unstructured{}
			blank.SetGroupVersionKind(kind)
			return newConverter(scheme), blank
		}
	}
	blank := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	return applyconfigurations.NewTypeConverter(scheme), blank
}

// ownClients are the groups that client-go lacks.
var ownClients = map[string]func(*runtime.Scheme) managedfields.TypeConverter{
	"apiextensions.k8s.io":   crdclient.NewTypeConverter,
	"apiregistration.k8s.io": apiserviceclient.NewTypeConverter,
}

func (c *converter) ObjectToTyped(object runtime.Object,
	options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	kind := object.GetObjectKind().GroupVersionKind()
	parser, served := c.types[kind]
	if !served {
		return nil, runtime.NewNotRegisteredErrForKind("served kinds", kind)
	}
	if loose, ok := object.(*unstructured.Unstructured); ok {
		return parser.FromUnstructured(loose.Object, options...)
	}
	if !slices.Contains(options, typed.AllowDuplicates) {
		return parser.FromStructured(object, options...)
	}
	// A Go struct fits its own schema, but for repeated or missing list keys. The first are allowed
	// here, and comparing or merging reports the second.
	reflected, err := value.NewValueReflect(object)
	if err != nil {
		return nil, err
	}
	//nolint:staticcheck // Validating is half the cost of field management.
	return typed.AsTypedUnvalidated(reflected, parser.Schema, parser.TypeRef), nil
}

// derive refers to the known type of t's name, or else writes t out: objects merge by field, and
// lists are replaced whole.
func derive(known *merge.Schema, t reflect.Type) (merge.TypeRef, error) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if named, ok := reflect.New(t).Interface().(interface{ OpenAPIModelName() string }); ok {
		name := named.OpenAPIModelName()
		if _, found := known.FindNamedType(name); found {
			return merge.TypeRef{NamedType: &name}, nil
		}
	}
	var atom merge.Atom
	var err error
	switch t.Kind() {
	case reflect.String:
		atom.Scalar = new(merge.String)
	case reflect.Bool:
		atom.Scalar = new(merge.Boolean)
	case reflect.Int32, reflect.Int64:
		atom.Scalar = new(merge.Numeric)
	case reflect.Slice:
		atom.List = &merge.List{ElementRelationship: merge.Atomic}
		atom.List.ElementType, err = derive(known, t.Elem())
	case reflect.Map:
		atom.Map = &merge.Map{}
		atom.Map.ElementType, err = derive(known, t.Elem())
	case reflect.Struct:
		atom.Map = &merge.Map{}
		atom.Map.Fields, err = deriveFields(known, t)
	default:
		err = fmt.Errorf("%s has no merge rule", t)
	}
	return merge.TypeRef{Inlined: atom}, err
}

func deriveFields(known *merge.Schema, t reflect.Type) ([]merge.StructField, error) {
	var fields []merge.StructField
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			inlined, err := deriveFields(known, field.Type)
			if err != nil {
				return nil, err
			}
			fields = slices.Concat(fields, inlined)
			continue
		}
		reference, err := derive(known, field.Type)
		if err != nil {
			return nil, err
		}
		fields = append(fields, merge.StructField{Name: name, Type: reference})
	}
	return fields, nil
}
