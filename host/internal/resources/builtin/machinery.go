package builtin

import (
	"context"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/printers"
	"k8s.io/kubernetes/pkg/printers/internalversion"
	printerstorage "k8s.io/kubernetes/pkg/printers/storage"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/fieldschema"
)

// machinery is what all built-in resources share. Its costly parts are built on first use.
type machinery struct {
	model       *catalog.Model
	equivalents runtime.EquivalentResourceRegistry
	// kinds is what each group's resources have been described with. A group's field managers know
	// no others, so an Event written through one group loses the managers it had in the other.
	kinds map[string][]schema.GroupVersionKind
}

// newMachinery takes each stored resource's prefix: admission treats those that share one as equivalent.
func newMachinery(prefixes map[schema.GroupResource]string) *machinery {
	scheme := legacyscheme.Scheme
	m := &machinery{
		kinds: map[string][]schema.GroupVersionKind{},
		equivalents: runtime.NewEquivalentResourceRegistryWithIdentity(func(resource schema.GroupResource) string {
			return prefixes[resource]
		}),
	}
	m.model = &catalog.Model{
		Serializers: serializer.NewCodecFactory(scheme,
			serializer.WithStreamingCollectionEncodingToJSON(), serializer.WithStreamingCollectionEncodingToProtobuf()),
		Creater:         scheme,
		Typer:           scheme,
		Defaulter:       scheme,
		Convertor:       scheme,
		UnsafeConvertor: runtime.UnsafeObjectConvertor(scheme),
		Equivalents:     m.equivalents,
		Parameters:      legacyscheme.ParameterCodec,
	}
	return m
}

// describe returns a resource with its names and type machinery, and no verbs yet. The fields that
// strategy resets are ones that a writer never comes to own; it may be nil.
func (m *machinery) describe(gv schema.GroupVersion, plural, subresource string, kind schema.GroupVersionKind,
	strategy rest.RESTUpdateStrategy) *catalog.Resource {
	resource := &catalog.Resource{
		GroupVersion: gv,
		Name:         plural,
		Subresource:  subresource,
		Kind:         kind,
		Model:        m.model,
		New:          hubConstructor(kind.Group, kind.Kind),
	}
	if subresource == "" {
		resource.Singular = strings.ToLower(kind.Kind)
	}
	resource.FieldManager = sync.OnceValues(func() (*managedfields.FieldManager, error) {
		types, err := fieldschema.New(legacyscheme.Scheme, m.kinds[gv.Group])
		if err != nil {
			return nil, err
		}
		var resets map[fieldpath.APIVersion]fieldpath.Filter
		if resetter, ok := strategy.(rest.ResetFieldsStrategy); ok {
			resets = fieldpath.NewExcludeFilterSetMap(resetter.GetResetFields())
		}
		return managedfields.NewDefaultFieldManager(types, m.model.UnsafeConvertor, m.model.Defaulter, m.model.Creater,
			kind, resource.Hub(), subresource, resets)
	})
	if !slices.Contains(m.kinds[gv.Group], kind) {
		m.kinds[gv.Group] = append(m.kinds[gv.Group], kind)
	}
	m.equivalents.RegisterKindFor(resource.GroupVersionResource(), subresource, kind)
	return resource
}

// lazyTable prints any built-in kind with kubectl's columns.
type lazyTable func() rest.TableConvertor

func newLazyTable() lazyTable {
	return sync.OnceValue(func() rest.TableConvertor {
		return printerstorage.TableConvertor{
			TableGenerator: printers.NewTableGenerator().With(internalversion.AddHandlers),
		}
	})
}

func (t lazyTable) ConvertToTable(ctx context.Context, object, options runtime.Object) (*metav1.Table, error) {
	return t().ConvertToTable(ctx, object, options)
}
