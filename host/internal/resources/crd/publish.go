package crd

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd/custom"
)

// The priorities that kube-apiserver gives every custom group version.
const groupPriority, versionPriority = 1000, 100

// The orders are kube-apiserver's.
var (
	allVerbs         = []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"}
	terminatingVerbs = []string{"delete", "deletecollection", "get", "list", "watch"}
	subresourceVerbs = []string{"get", "patch", "update"}
)

// publish renews the directory's entries for the versions that d shows or showed. The caller holds the lock.
func (s *Service) publish(d *definition, g *group) {
	for _, v := range d.published() {
		name := schema.GroupVersion{Group: d.Spec.Group, Version: v.name}
		if len(g.published[v.name]) == 0 {
			s.options.Directory.Withdraw(Delegate, name)
			continue
		}
		if v.name == unknownVersion && g.incomplete() != nil {
			s.options.Directory.Publish(Delegate, &groupversions.Entry{
				GroupVersion: name, GroupPriority: groupPriority, Discovery: staleVersion,
			})
			continue
		}
		p := publication{GroupVersion: name, members: sync.OnceValue(func() []*definition {
			s.mu.RLock()
			defer s.mu.RUnlock()
			return slices.SortedFunc(maps.Values(g.published[name.Version]), func(a, b *definition) int {
				return strings.Compare(a.Spec.Names.Plural, b.Spec.Names.Plural)
			})
		})}
		s.options.Directory.Publish(Delegate, &groupversions.Entry{
			GroupVersion: name, GroupPriority: groupPriority, VersionPriority: versionPriority,
			Discovery: p.aggregated, Resources: p.resources,
			OpenAPI: &groupversions.OpenAPI{Hash: p.hash, V3: p.v3, V2: p.v2},
		})
	}
}

// publication describes one group version. Its members are fixed by the first reader, so that a
// hash and its document agree.
type publication struct {
	schema.GroupVersion
	members func() []*definition
}

func (p publication) resources() []metav1.APIResource {
	all := []metav1.APIResource{}
	for _, d := range p.members() {
		accepted := d.Status.AcceptedNames
		resource := metav1.APIResource{
			Name: accepted.Plural, SingularName: accepted.Singular, Namespaced: d.namespaced(), Kind: accepted.Kind,
			Verbs: allVerbs, ShortNames: accepted.ShortNames, Categories: accepted.Categories,
		}
		if d.is(apiextensions.Terminating) {
			resource.Verbs = terminatingVerbs
		}
		for _, v := range d.versions {
			if v.storage && v.served {
				stored := schema.GroupVersionKind{Group: p.Group, Version: v.name, Kind: d.Spec.Names.Kind}
				resource.StorageVersionHash = catalog.StorageVersionHash(stored)
			}
		}
		all = append(all, resource)
		v, _ := d.serves(p.Version)
		if v.status {
			all = append(all, metav1.APIResource{
				Name: accepted.Plural + "/status", Namespaced: d.namespaced(), Kind: accepted.Kind,
				Verbs: subresourceVerbs,
			})
		}
		if v.scale {
			all = append(all, metav1.APIResource{
				Name: accepted.Plural + "/scale", Namespaced: d.namespaced(),
				Group: "autoscaling", Version: "v1", Kind: "Scale", Verbs: subresourceVerbs,
			})
		}
	}
	return all
}

func (p publication) aggregated() apidiscoveryv2.APIVersionDiscovery {
	entry := apidiscoveryv2.APIVersionDiscovery{Version: p.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent}
	for _, resource := range p.resources() {
		kind := &metav1.GroupVersionKind{Group: p.Group, Version: p.Version, Kind: resource.Kind}
		if resource.Group != "" {
			kind.Group, kind.Version = resource.Group, resource.Version
		}
		if _, subresource, found := strings.Cut(resource.Name, "/"); found {
			parent := &entry.Resources[len(entry.Resources)-1]
			parent.Subresources = append(parent.Subresources, apidiscoveryv2.APISubresourceDiscovery{
				Subresource: subresource, ResponseKind: kind, Verbs: resource.Verbs,
			})
			continue
		}
		scope := apidiscoveryv2.ScopeCluster
		if resource.Namespaced {
			scope = apidiscoveryv2.ScopeNamespace
		}
		entry.Resources = append(entry.Resources, apidiscoveryv2.APIResourceDiscovery{
			Resource: resource.Name, SingularResource: resource.SingularName, ResponseKind: kind, Scope: scope,
			Verbs: resource.Verbs, ShortNames: resource.ShortNames, Categories: resource.Categories,
		})
	}
	return entry
}

func (p publication) hash() string {
	var ids strings.Builder
	for _, d := range p.members() {
		ids.WriteString(d.serving.id)
	}
	return ids.String()
}

func (p publication) v3(context.Context) ([]byte, error) {
	parts, err := describeEach(p, builder.BuildOpenAPIV3, builder.Options{IncludeSelectableFields: true})
	if err != nil {
		return nil, err
	}
	merged, err := builder.MergeSpecsV3(parts...)
	if err != nil {
		return nil, err
	}
	return json.Marshal(merged)
}

func (p publication) v2(context.Context) (*spec.Swagger, error) {
	parts, err := describeEach(p, builder.BuildOpenAPIV2, builder.Options{V2: true, IncludeSelectableFields: true})
	if err != nil {
		return nil, err
	}
	merged, err := builder.MergeSpecs(&spec.Swagger{SwaggerProps: spec.SwaggerProps{Paths: &spec.Paths{}}}, parts...)
	if err != nil {
		return nil, err
	}
	merged.Definitions = handler.PruneDefaults(merged.Definitions)
	return merged, nil
}

func describeEach[Document any](
	p publication, build func(*apiextensionsv1.CustomResourceDefinition, string, builder.Options) (Document, error),
	options builder.Options,
) ([]Document, error) {
	var parts []Document
	for _, d := range p.members() {
		crd, err := d.serving.load()
		if err != nil {
			return nil, err
		}
		versioned, err := custom.Versioned(crd)
		if err != nil {
			return nil, err
		}
		part, err := build(versioned, p.Version, options)
		if err != nil {
			return nil, fmt.Errorf("describing %s: %w", d.Name, err)
		}
		parts = append(parts, part)
	}
	return parts, nil
}
