// Package custom turns one state of a CustomResourceDefinition into catalog resources, which run on
// the same store and verbs as the built-in ones. What only writes need (validators, CEL programs and
// field managers) is built by the first write.
package custom

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/conversion"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource/tableconvertor"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/scale"
)

// Options is what a family is made from.
type Options struct {
	// Load returns a fresh copy of the definition, so that none needs to be kept.
	Load       func() (*apiextensions.CustomResourceDefinition, error)
	Store      *store.Store
	Converters *conversion.CRConverterFactory
	// Creating runs on each try to create an object, and may refuse it.
	Creating func(ctx context.Context, name string) (store.Claim, error)
}

// Family is all versions of one custom kind.
type Family struct {
	options    Options
	names      apiextensions.CustomResourceDefinitionNames
	namespaced bool
	stored     schema.GroupVersion
	webhook    bool
	versions   map[string]*version
	shapes     *shapes

	unsafeConvertor runtime.ObjectConvertor
	model           *catalog.Model
	types           func() (managedfields.TypeConverter, error)
}

// version is what is kept of one of the definition's versions.
type version struct {
	kind       schema.GroupVersionKind
	served     bool
	warning    string
	status     *apiextensions.CustomResourceSubresourceStatus
	scale      *apiextensions.CustomResourceSubresourceScale
	columns    []apiextensionsv1.CustomResourceColumnDefinition
	selectable []apiextensionsv1.SelectableField
}

// Served is a resource or subresource, and the deprecation warning of its version, if any.
type Served struct {
	*catalog.Resource
	Warning string
}

// Versioned converts a definition to the form that clients see.
func Versioned(crd *apiextensions.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error) {
	versioned := &apiextensionsv1.CustomResourceDefinition{}
	convert := apiextensionsv1.Convert_apiextensions_CustomResourceDefinition_To_v1_CustomResourceDefinition
	return versioned, convert(crd, versioned, nil)
}

// Build returns the resources of every served version.
func Build(options Options) ([]Served, error) {
	crd, err := options.Load()
	if err != nil {
		return nil, err
	}
	versioned, err := Versioned(crd)
	if err != nil {
		return nil, err
	}
	f := &Family{
		options: options, names: crd.Status.AcceptedNames, namespaced: crd.Spec.Scope == apiextensions.NamespaceScoped,
		webhook: crd.Spec.Conversion.Strategy == apiextensions.WebhookConverter, versions: map[string]*version{},
	}
	f.types = sync.OnceValues(f.mergeSchema)
	if f.shapes, err = newShapes(crd); err != nil {
		return nil, err
	}
	f.model = &catalog.Model{Serializers: serializers{f.shapes}, Creater: creater{}, Typer: typer, Defaulter: f.shapes}
	if f.model.Convertor, f.unsafeConvertor, err = options.Converters.NewConverter(versioned); err != nil {
		return nil, err
	}
	f.model.UnsafeConvertor = f.unsafeConvertor
	if err := f.readVersions(crd, versioned); err != nil {
		return nil, err
	}
	var served []Served
	for _, v := range f.versions {
		if v.served {
			for _, resource := range f.serve(v) {
				served = append(served, Served{resource, v.warning})
			}
		}
	}
	return served, nil
}

func (f *Family) readVersions(crd *apiextensions.CustomResourceDefinition,
	versioned *apiextensionsv1.CustomResourceDefinition) error {
	equivalents := runtime.NewEquivalentResourceRegistry()
	f.model.Equivalents = equivalents
	for _, declared := range versioned.Spec.Versions {
		groupVersion := schema.GroupVersion{Group: crd.Spec.Group, Version: declared.Name}
		v := &version{
			kind: groupVersion.WithKind(f.names.Kind), served: declared.Served,
			warning: deprecation(versioned, declared), columns: declared.AdditionalPrinterColumns,
			selectable: declared.SelectableFields,
		}
		subresources, err := apiextensions.GetSubresourcesForVersion(crd, declared.Name)
		if err != nil {
			return err
		}
		if subresources != nil {
			v.status, v.scale = subresources.Status, subresources.Scale
		}
		if declared.Storage {
			f.stored = groupVersion
		}
		f.versions[declared.Name] = v

		resource := groupVersion.WithResource(f.names.Plural)
		equivalents.RegisterKindFor(resource, "", v.kind)
		if v.status != nil {
			equivalents.RegisterKindFor(resource, "status", v.kind)
		}
		if v.scale != nil {
			equivalents.RegisterKindFor(resource, "scale", scale.Kind)
		}
	}
	return nil
}

// deprecation points to the newest version that is fit for use, if that is newer than this one.
func deprecation(crd *apiextensionsv1.CustomResourceDefinition,
	version apiextensionsv1.CustomResourceDefinitionVersion) string {
	switch {
	case !version.Deprecated:
		return ""
	case version.DeprecationWarning != nil:
		return *version.DeprecationWarning
	}
	newest := version.Name
	for _, other := range crd.Spec.Versions {
		if other.Served && !other.Deprecated && kubeversion.CompareKubeAwareVersionStrings(other.Name, newest) > 0 {
			newest = other.Name
		}
	}
	text := fmt.Sprintf("%s/%s %s is deprecated", crd.Spec.Group, version.Name, crd.Spec.Names.Kind)
	if newest != version.Name {
		text += fmt.Sprintf("; use %s/%s %s", crd.Spec.Group, newest, crd.Spec.Names.Kind)
	}
	return text
}

func (f *Family) serve(v *version) []*catalog.Resource {
	groupVersion := v.kind.GroupVersion()
	unchecked := f.strategies(v, checks{})
	kind := storedKind(groupVersion.Group, f.names.Plural, f.namespaced)
	kind.Codec, kind.Attrs = codec{f, groupVersion}, unchecked.attrs
	if f.webhook {
		// A webhook may change labels, so the stored ones decide no selector.
		kind.Codec, kind.DefaultsLabels = webhookCodec{codec{f, groupVersion}}, true
	}
	readable := registry.New(f.options.Store.Collection(kind), registry.Rules{
		New: func() runtime.Object { return blank(v.kind) },
		NewList: func() runtime.Object {
			return &unstructured.UnstructuredList{Object: blank(groupVersion.WithKind(f.names.ListKind)).Object}
		},
	})
	writable := sync.OnceValues(func() (writers, error) { return f.writers(v, readable) })
	whole := writer{readable: readable, build: writable}

	resource := &catalog.Resource{
		GroupVersion: groupVersion, Name: f.names.Plural, Kind: v.kind, Namespaced: f.namespaced,
		Custom: true, ListKind: f.names.ListKind, Model: f.model, New: readable.New, Table: table(v.columns),
		FieldManager: f.fieldManager(v, "", unchecked.whole.GetResetFields()), Stored: readable,
	}
	resources := []*catalog.Resource{resource}
	if v.status != nil {
		status := *resource
		status.Subresource, status.FieldManager = "status", f.fieldManager(v, "status", f.statusResets())
		status.Update = writer{readable: readable, build: writable, status: true}
		resources = append(resources, &status)
	}
	if v.scale != nil {
		resources = append(resources, f.serveScale(v, resource))
	}
	resource.Create, resource.Update, resource.Delete, resource.DeleteCollection = whole.create, whole, whole, whole
	return resources
}

func storedKind(group, plural string, namespaced bool) store.Kind {
	return store.Kind{
		Resource: schema.GroupResource{Group: group, Resource: plural}, Prefix: group + "/" + plural,
		Namespaced: namespaced,
	}
}

func (f *Family) fieldManager(v *version, subresource string,
	resets map[fieldpath.APIVersion]*fieldpath.Set) func() (*managedfields.FieldManager, error) {
	return sync.OnceValues(func() (*managedfields.FieldManager, error) {
		types, err := f.types()
		if err != nil {
			return nil, err
		}
		return managedfields.NewDefaultCRDFieldManager(types, f.model.Convertor, f.shapes, creater{},
			v.kind, v.kind.GroupVersion(), subresource, fieldpath.NewExcludeFilterSetMap(resets))
	})
}

var ageColumn = apiextensionsv1.CustomResourceColumnDefinition{
	Name: "Age", Type: "date", Description: metav1.ObjectMeta{}.SwaggerDoc()["creationTimestamp"],
	JSONPath: ".metadata.creationTimestamp",
}

func table(columns []apiextensionsv1.CustomResourceColumnDefinition) rest.TableConvertor {
	if len(columns) == 0 {
		columns = []apiextensionsv1.CustomResourceColumnDefinition{ageColumn}
	}
	convertor, _ := tableconvertor.New(columns) // At a path that does not parse, it keeps the columns before it.
	return convertor
}
