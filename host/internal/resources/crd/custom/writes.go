package custom

import (
	"context"
	"maps"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// checks is the costly part of a strategy. One made without them still selects, resets and deletes.
type checks struct {
	whole, status validation.SchemaValidator
	shape         *structural.Structural
}

type strategies struct {
	whole  rest.CreateUpdateResetFieldsStrategy
	status rest.UpdateResetFieldsStrategy
	attrs  store.AttrFunc
}

func (f *Family) strategies(v *version, c checks) strategies {
	whole := customresource.NewStrategy(typer, f.namespaced, v.kind, c.whole, c.status, c.shape, v.status, v.scale,
		v.selectable)
	return strategies{whole: whole, status: customresource.NewStatusStrategy(whole), attrs: whole.GetAttrs}
}

// statusResets covers every version, since a manager may own fields at any of them.
func (f *Family) statusResets() map[fieldpath.APIVersion]*fieldpath.Set {
	resets := map[fieldpath.APIVersion]*fieldpath.Set{}
	for _, v := range f.versions {
		if v.status != nil {
			maps.Copy(resets, f.strategies(v, checks{}).status.GetResetFields())
		}
	}
	return resets
}

type writers struct{ whole, status *registry.Objects }

func (f *Family) writers(v *version, readable *registry.Objects) (writers, error) {
	crd, err := f.options.Load()
	if err != nil {
		return writers{}, err
	}
	properties := schemaOf(crd, v.kind.Version)
	c := checks{shape: f.shapes.byVersion[v.kind.Version]}
	if c.whole, _, err = validation.NewSchemaValidator(properties); err != nil {
		return writers{}, err
	}
	if properties != nil && v.status != nil {
		if status, ok := properties.Properties["status"]; ok {
			if c.status, _, err = validation.NewSchemaValidator(&status); err != nil {
				return writers{}, err
			}
		}
	}
	checked, rules := f.strategies(v, c), readable.Rules
	rules.Create, rules.Update, rules.Delete = checked.whole, checked.whole, checked.whole
	rules.Claim = func(ctx context.Context, next, previous runtime.Object, _ bool) (store.Claim, error) {
		if previous != nil {
			return store.Claim{}, nil
		}
		return f.options.Creating(ctx, next.(metav1.Object).GetName())
	}
	whole := registry.New(readable.Collection(), rules)
	return writers{whole: whole, status: whole.Subresource(checked.status)}, nil
}

// Leftovers is a definition's objects as they are stored, fit to be listed and deleted. That takes
// no schema and no conversion, so a dead webhook can't keep a definition from going.
func Leftovers(objects *store.Store, crd *apiextensions.CustomResourceDefinition) *registry.Objects {
	kind := storedKind(crd.Spec.Group, crd.Spec.Names.Plural, crd.Spec.Scope == apiextensions.NamespaceScoped)
	kind.Codec = verbatim{}
	return registry.New(objects.Collection(kind), registry.Rules{Delete: typer})
}

// writer serves the write verbs of a version or of its status. The first of them builds the writers.
type writer struct {
	readable *registry.Objects
	build    func() (writers, error)
	status   bool
}

func (w writer) objects() (*registry.Objects, error) {
	built, err := w.build()
	if w.status {
		return built.status, err
	}
	return built.whole, err
}

func (w writer) New() runtime.Object { return w.readable.New() }

func (w writer) create(ctx context.Context, _ string, object runtime.Object, validate rest.ValidateObjectFunc,
	options *metav1.CreateOptions) (runtime.Object, error) {
	objects, err := w.objects()
	if err != nil {
		return nil, err
	}
	return objects.Create(ctx, object, validate, options)
}

func (w writer) Update(ctx context.Context, name string, source rest.UpdatedObjectInfo,
	validateCreate rest.ValidateObjectFunc, validateUpdate rest.ValidateObjectUpdateFunc, forceCreate bool,
	options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	objects, err := w.objects()
	if err != nil {
		return nil, false, err
	}
	return objects.Update(ctx, name, source, validateCreate, validateUpdate, forceCreate, options)
}

func (w writer) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc,
	options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	objects, err := w.objects()
	if err != nil {
		return nil, false, err
	}
	return objects.Delete(ctx, name, validate, options)
}

func (w writer) DeleteCollection(ctx context.Context, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions,
	listOptions *metainternal.ListOptions) (runtime.Object, error) {
	objects, err := w.objects()
	if err != nil {
		return nil, err
	}
	return objects.DeleteCollection(ctx, validate, options, listOptions)
}
