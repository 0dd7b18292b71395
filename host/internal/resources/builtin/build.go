package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// builder turns rows into resources.
type builder struct {
	Dependencies
	*machinery
	table rest.TableConvertor
	// objects is keyed by storage prefix, and is complete before any row is served.
	objects map[string]*registry.Objects
}

// Build returns the catalog of built-in resources. It reads no storage and starts nothing.
func Build(dependencies Dependencies) (*catalog.Catalog, error) {
	if dependencies.Store == nil || dependencies.Client == nil || dependencies.Authorizer == nil {
		return nil, errors.New("built-in kinds need a store, a client and an authorizer")
	}
	b := &builder{Dependencies: dependencies, table: newLazyTable(), objects: map[string]*registry.Objects{}}
	groups, err := b.groups()
	if err != nil {
		return nil, err
	}
	if err := checkRegistered(groups); err != nil {
		return nil, err
	}
	prefixes, offers := map[schema.GroupResource]string{}, map[string][]offer{}
	for _, g := range groups {
		if offers[g.name], err = b.APIs.offers(g); err != nil {
			return nil, err
		}
		for _, r := range slices.Concat(g.stored, betaRows(g.name)) {
			prefixes[schema.GroupResource{Group: g.name, Resource: r.plural}] = r.storagePrefix()
			if b.objects[r.storagePrefix()] == nil {
				b.objects[r.storagePrefix()] = b.open(g, r)
			}
		}
	}
	b.machinery = newMachinery(prefixes)

	var served []catalog.Group
	for _, g := range groups {
		var versions []catalog.Version
		for _, o := range offers[g.name] {
			versions = append(versions, b.serveVersion(g, o))
		}
		if len(versions) > 0 {
			served = append(served, catalog.Group{Name: g.name, Priority: g.priority, Versions: versions})
		}
	}
	return catalog.New(served), nil
}

// checkRegistered makes sure that the scheme knows each row's kind, which the rest of Build relies on.
func checkRegistered(groups []group) error {
	for _, g := range groups {
		var kinds []string
		for _, r := range g.stored {
			kinds = append(kinds, r.kind, r.kind+"List")
		}
		for _, c := range g.computed {
			kinds = append(kinds, c.kind)
		}
		for _, kind := range kinds {
			for _, v := range append([]version{{name: runtime.APIVersionInternal}}, g.versions...) {
				gvk := schema.GroupVersionKind{Group: g.name, Version: v.name, Kind: kind}
				if !legacyscheme.Scheme.Recognizes(gvk) {
					return fmt.Errorf("the table of built-in kinds names %s, which the scheme lacks", gvk)
				}
			}
		}
	}
	return nil
}

func (r row) storagePrefix() string { return cmp.Or(r.prefix, r.plural) }

func (r row) storageKind(g group) schema.GroupVersionKind {
	if r.storedAs != "" {
		return schema.FromAPIVersionAndKind(r.storedAs, r.kind)
	}
	return schema.GroupVersionKind{Group: g.name, Version: g.versions[0].name, Kind: r.kind}
}

// open gives a row its collection and life cycle.
func (b *builder) open(g group, r row) *registry.Objects {
	newObject := hubConstructor(g.name, r.kind)
	codec := newCodec(r.storageKind(g).GroupVersion(), newObject)
	if r.storedAsJSON {
		codec.wire = jsonWire
	}
	collection := b.Store.Collection(store.Kind{
		Resource:       schema.GroupResource{Group: g.name, Resource: r.plural},
		Prefix:         r.storagePrefix(),
		Namespaced:     r.strategy.NamespaceScoped(),
		Codec:          codec,
		TTL:            r.ttl,
		OnRead:         r.onRead,
		Attrs:          r.attrs,
		Indexed:        r.indexed,
		DefaultsLabels: r.defaultsLabels,
	})
	return registry.New(collection, registry.Rules{
		New:            newObject,
		NewList:        hubConstructor(g.name, r.kind+"List"),
		Create:         r.strategy,
		Update:         r.strategy,
		Delete:         r.strategy,
		ReturnsDeleted: r.returnsDeleted,
		Removable:      r.removable,
		Claim:          r.claim,
		Purpose:        purposes[r.plural],
	})
}

func (b *builder) serveVersion(g group, o offer) catalog.Version {
	gv := schema.GroupVersion{Group: g.name, Version: o.version.name}
	var resources []*catalog.Resource
	for _, r := range o.stored {
		resources = append(resources, b.serveStored(gv, r, r.storageKind(g))...)
	}
	for _, c := range o.computed {
		resources = append(resources, b.serveComputed(gv, c))
	}
	slices.SortFunc(resources, func(x, y *catalog.Resource) int { return strings.Compare(x.Path(), y.Path()) })
	return catalog.Version{Name: gv.Version, Priority: o.version.priority, Resources: resources}
}

func (b *builder) serveStored(gv schema.GroupVersion, r row, storedAs schema.GroupVersionKind) []*catalog.Resource {
	objects := b.objects[r.storagePrefix()]
	resource := b.describe(gv, r.plural, "", gv.WithKind(r.kind), r.strategy)
	resource.Namespaced, resource.InOwnNamespace = r.strategy.NamespaceScoped(), r.inOwnNamespace
	resource.DocumentsDeleted = r.returnsDeleted
	resource.ShortNames = optional(r.short)
	resource.Categories = optional(r.category)
	resource.StorageVersionHash = catalog.StorageVersionHash(storedAs)
	resource.Table = cmp.Or(r.table, b.table)
	if r.plainTable {
		resource.Table = rest.NewDefaultTableConvertor(gv.WithResource(r.plural).GroupResource())
	}
	resource.Stored = objects
	resource.Create = unnamed(objects)
	resource.Update = objects
	resource.Delete = objects
	resource.DeleteCollection = objects

	resources := []*catalog.Resource{resource}
	if r.status != nil {
		resources = append(resources, b.serveView(resource, view{name: "status", strategy: r.status, table: true}))
	}
	for _, v := range r.views {
		resources = append(resources, b.serveView(resource, v))
	}
	if r.special != nil {
		resources = append(resources, r.special(resource)...)
	}
	return resources
}

func (b *builder) serveView(parent *catalog.Resource, v view) *catalog.Resource {
	objects := parent.Stored.Subresource(v.strategy)
	resets := v.strategy
	if v.resetsNothing {
		resets = nil
	}
	resource := b.describe(parent.GroupVersion, parent.Name, v.name, parent.Kind, resets)
	resource.Namespaced, resource.InOwnNamespace = parent.Namespaced, parent.InOwnNamespace
	resource.Update = objects
	if !v.writeOnly {
		resource.Stored = objects
	}
	if v.table {
		resource.Table = parent.Table
	}
	return resource
}

func (b *builder) serveComputed(gv schema.GroupVersion, c computed) *catalog.Resource {
	resource := b.describe(gv, c.plural, "", gv.WithKind(c.kind), nil)
	resource.Namespaced = c.namespaced
	resource.ShortNames = optional(c.short)
	if c.create != nil {
		resource.Create = unnamed(c.create)
	}
	if c.read != nil {
		resource.Get, resource.List, resource.Table = c.read, c.read, c.read
	}
	return resource
}

// subresource describes one whose bodies are of another kind than its parent's.
func (b *builder) subresource(parent *catalog.Resource, name string, kind schema.GroupVersionKind) *catalog.Resource {
	resource := b.describe(parent.GroupVersion, parent.Name, name, kind, nil)
	resource.Namespaced = parent.Namespaced
	return resource
}

func unnamed(c creater) catalog.CreateFunc {
	return func(ctx context.Context, _ string, object runtime.Object, validate rest.ValidateObjectFunc,
		options *metav1.CreateOptions) (runtime.Object, error) {
		return c.Create(ctx, object, validate, options)
	}
}

func hubConstructor(group, kind string) func() runtime.Object {
	name := schema.GroupVersionKind{Group: group, Version: runtime.APIVersionInternal, Kind: kind}
	hub := legacyscheme.Scheme.AllKnownTypes()[name]
	return func() runtime.Object { return reflect.New(hub).Interface().(runtime.Object) }
}

func optional(names string) []string {
	if names == "" {
		return nil
	}
	return strings.Fields(names)
}
