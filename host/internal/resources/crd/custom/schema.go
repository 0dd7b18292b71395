package custom

import (
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// tolerance says what is done about an object's flaws. With neither flag, malformed metadata is an
// error, and unknown fields are dropped in silence.
type tolerance struct {
	// dropMalformed is for stored objects, since one that can't be read can't be repaired.
	dropMalformed bool
	// listUnknown is for clients that asked to be told.
	listUnknown bool
}

// envelope is the part of an object that Kubernetes defines, whatever the schema says.
type envelope struct {
	kind schema.GroupVersionKind
	// metadata is nil if there is none, and unknown is what it had beyond ObjectMeta.
	metadata *metav1.ObjectMeta
	unknown  []string
}

func readEnvelope(object *unstructured.Unstructured, t tolerance) (e envelope, err error) {
	for _, name := range []string{"kind", "apiVersion"} {
		if _, _, err := unstructured.NestedString(object.Object, name); err != nil {
			return e, err
		}
	}
	options := objectmeta.ObjectMetaOptions{
		DropMalformedFields: t.dropMalformed, ReturnUnknownFieldPaths: t.listUnknown,
	}
	if e.metadata, _, e.unknown, err = objectmeta.GetObjectMetaWithOptions(object.Object, options); err != nil {
		return e, err
	}
	version, err := schema.ParseGroupVersion(object.GetAPIVersion())
	e.kind = version.WithKind(object.GetKind())
	return e, err
}

// prune leaves in object what its envelope and its schema know, and returns the paths of the rest.
// Clients see them in this order: the metadata's, the content's, then those of embedded objects.
func (s *shapes) prune(object *unstructured.Unstructured, t tolerance) ([]string, error) {
	e, err := readEnvelope(object, t)
	if err != nil {
		return nil, err
	}
	// Validation refuses an object of another kind, with a better message than pruning it would give.
	if e.kind.GroupKind() == s.kind {
		unknown, err := s.pruneContent(object.Object, s.byVersion[e.kind.Version], t)
		if err != nil {
			return nil, err
		}
		e.unknown = append(e.unknown, unknown...)
	}
	return e.unknown, objectmeta.SetObjectMeta(object.Object, e.metadata)
}

func (s *shapes) pruneContent(content map[string]any, shape *structural.Structural, t tolerance) ([]string, error) {
	var unknown []string
	if !s.keepsUnknown {
		options := structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: t.listUnknown}
		unknown = pruning.PruneWithOptions(content, shape, true, options)
		defaulting.PruneNonNullableNullsWithoutDefaults(content, shape)
	}
	options := objectmeta.CoerceOptions{DropInvalidFields: t.dropMalformed, ReturnUnknownFieldPaths: t.listUnknown}
	problem, embedded := objectmeta.CoerceWithOptions(nil, content, shape, false, options)
	if problem != nil {
		return nil, problem
	}
	return append(unknown, embedded...), nil
}
