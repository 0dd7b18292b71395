package custom

import (
	"maps"
	"sync"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	generated "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const modelPrefix = "#/components/schemas/"

var metadataModel = metav1.ObjectMeta{}.OpenAPIModelName()

// metadataModels is ObjectMeta and what it refers to: all that a custom resource borrows.
var metadataModels = sync.OnceValue(func() map[string]*spec.Schema {
	all := generated.GetOpenAPIDefinitions(func(name string) spec.Ref { return spec.MustCreateRef(modelPrefix + name) })
	models := map[string]*spec.Schema{}
	for wanted := []string{metadataModel}; len(wanted) > 0; wanted = wanted[1:] {
		if name := wanted[0]; models[name] == nil {
			models[name], wanted = new(all[name].Schema), append(wanted, all[name].Dependencies...)
		}
	}
	return models
})

// mergeSchema tells field management how each version merges.
func (f *Family) mergeSchema() (managedfields.TypeConverter, error) {
	models := maps.Clone(metadataModels())
	for name := range f.versions {
		model := &spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{"object"}}}
		if shape := f.shapes.byVersion[name]; shape != nil && len(structural.ValidateStructural(nil, shape)) == 0 {
			model = shape.DeepCopy().Unfold().ToKubeOpenAPI()
			addMetadata(model, true)
		}
		kind := map[string]any{"group": f.stored.Group, "version": name, "kind": f.names.Kind}
		model.AddExtension("x-kubernetes-group-version-kind", []any{kind})
		models[name+"/"+f.names.Kind] = model
	}
	return managedfields.NewTypeConverter(models, f.shapes.keepsUnknown)
}

// addMetadata gives the root, and each embedded resource below it, the fields that all objects have.
func addMetadata(model *spec.Schema, root bool) {
	if model == nil {
		return
	}
	for name, property := range model.Properties {
		addMetadata(&property, false)
		model.Properties[name] = property
	}
	if model.Items != nil {
		addMetadata(model.Items.Schema, false)
	}
	if model.AdditionalProperties != nil {
		addMetadata(model.AdditionalProperties.Schema, false)
	}
	if embedded, _ := model.Extensions.GetBool("x-kubernetes-embedded-resource"); root || embedded {
		model.SetProperty("apiVersion", *spec.StringProperty())
		model.SetProperty("kind", *spec.StringProperty())
		model.SetProperty("metadata", *spec.RefSchema(modelPrefix + metadataModel))
	}
}
