package custom

import (
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// shapes prunes and defaults one kind's objects, at whichever version each states.
type shapes struct {
	kind      schema.GroupKind
	byVersion map[string]*structural.Structural
	// keepsUnknown is set only on definitions that are older than apiextensions.k8s.io/v1.
	keepsUnknown bool
}

func newShapes(crd *apiextensions.CustomResourceDefinition) (*shapes, error) {
	s := &shapes{
		kind:         schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Status.AcceptedNames.Kind},
		byVersion:    map[string]*structural.Structural{},
		keepsUnknown: crd.Spec.PreserveUnknownFields != nil && *crd.Spec.PreserveUnknownFields,
	}
	for _, version := range crd.Spec.Versions {
		properties := schemaOf(crd, version.Name)
		if properties == nil {
			continue
		}
		shape, err := structural.NewStructural(properties)
		if err == nil && !s.keepsUnknown {
			shape = shape.DeepCopy() // Defaults are pruned in place, and versions may share a schema.
			err = defaulting.PruneDefaults(shape)
		}
		if err != nil && !s.keepsUnknown {
			return nil, fmt.Errorf("the schema of version %s: %w", version.Name, err)
		}
		s.byVersion[version.Name] = shape
	}
	return s, nil
}

// schemaOf returns a version's schema, or nil. It drops the descriptions, in place: they are most
// of a schema's bytes, and only OpenAPI shows them.
func schemaOf(crd *apiextensions.CustomResourceDefinition, version string) *apiextensions.JSONSchemaProps {
	validation, err := apiextensions.GetSchemaForVersion(crd, version)
	if err != nil || validation == nil {
		return nil
	}
	dropDescriptions(validation.OpenAPIV3Schema)
	return validation.OpenAPIV3Schema
}

func dropDescriptions(node *apiextensions.JSONSchemaProps) {
	if node == nil {
		return
	}
	node.Description = ""
	for name, property := range node.Properties {
		dropDescriptions(&property)
		node.Properties[name] = property
	}
	if node.Items != nil {
		dropDescriptions(node.Items.Schema)
	}
	if node.AdditionalProperties != nil {
		dropDescriptions(node.AdditionalProperties.Schema)
	}
}

// Default implements runtime.ObjectDefaulter.
func (s *shapes) Default(object runtime.Object) {
	if custom, ok := object.(*unstructured.Unstructured); ok {
		if kind := custom.GroupVersionKind(); kind.GroupKind() == s.kind {
			defaulting.Default(custom.Object, s.byVersion[kind.Version])
		}
	}
}

// origin is where an object comes from, which decides what is done about its faults.
type origin int

const (
	// Malformed metadata is an error.
	fromClient origin = iota
	// Unknown fields are reported as well.
	fromStrictClient
	// Malformed metadata is dropped, since an object that can't be read can't be repaired.
	fromStorage
)

// prune removes what the schema does not know, and puts all metadata in its canonical form.
func (s *shapes) prune(object *unstructured.Unstructured, from origin) (unknown []string, err error) {
	for _, name := range []string{"kind", "apiVersion"} {
		if _, _, err := unstructured.NestedString(object.Object, name); err != nil {
			return nil, err
		}
	}
	lenient, report := from == fromStorage, from == fromStrictClient
	metadata, hasMetadata, unknown, err := objectmeta.GetObjectMetaWithOptions(object.Object,
		objectmeta.ObjectMetaOptions{DropMalformedFields: lenient, ReturnUnknownFieldPaths: report})
	if err != nil {
		return nil, err
	}
	version, err := schema.ParseGroupVersion(object.GetAPIVersion())
	if err != nil {
		return nil, err
	}
	// Validation refuses an object of another kind, with a better message than pruning it would give.
	if version.WithKind(object.GetKind()).GroupKind() == s.kind {
		shape := s.byVersion[version.Version]
		if !s.keepsUnknown {
			unknown = append(unknown, pruning.PruneWithOptions(object.Object, shape, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: report})...)
			defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, shape)
		}
		fault, embedded := objectmeta.CoerceWithOptions(nil, object.Object, shape, false,
			objectmeta.CoerceOptions{DropInvalidFields: lenient, ReturnUnknownFieldPaths: report})
		if fault != nil {
			return nil, fault
		}
		unknown = append(unknown, embedded...)
	}
	if !hasMetadata {
		return unknown, nil
	}
	if lenient {
		metadata.Generation = max(metadata.Generation, 1)
	}
	return unknown, objectmeta.SetObjectMeta(object.Object, metadata)
}
