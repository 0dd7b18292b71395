package builtin

import (
	crdrules "k8s.io/apiextensions-apiserver/pkg/registry/customresourcedefinition"
	crdtable "k8s.io/apiextensions-apiserver/pkg/registry/customresourcedefinition/tableconvertor"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/definition"
)

func (b *builder) definitions() []row {
	return []row{{
		plural: "customresourcedefinitions", kind: "CustomResourceDefinition", short: "crd crds",
		category: "api-extensions", prefix: "apiextensions.k8s.io/customresourcedefinitions",
		storedAs: "apiextensions.k8s.io/v1beta1", storedAsJSON: true,
		strategy: crdrules.NewStrategy(legacyscheme.Scheme), status: crdrules.NewStatusStrategy(legacyscheme.Scheme),
		attrs: crdrules.GetAttrs, table: crdtable.New(),
		special: func(resource *catalog.Resource) []*catalog.Resource {
			verbs := definition.New(resource.Stored, b.DefinitionWritten)
			resource.Create, resource.Update = unnamed(verbs), verbs
			resource.Delete, resource.DeleteCollection = verbs, verbs
			return nil
		},
	}}
}
