package discovery

import (
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
)

func aggregatedList(groups []groupversions.Group) *apidiscoveryv2.APIGroupDiscoveryList {
	list := &apidiscoveryv2.APIGroupDiscoveryList{Items: []apidiscoveryv2.APIGroupDiscovery{}}
	list.SetGroupVersionKind(aggregatedKind)
	for _, group := range groups {
		item := apidiscoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: group.Name}}
		for _, version := range group.Versions {
			if version.Builtin != nil {
				item.Versions = append(item.Versions, aggregatedVersion(*version.Builtin))
			} else {
				item.Versions = append(item.Versions, version.Discovery())
			}
		}
		list.Items = append(list.Items, item)
	}
	return list
}

func aggregatedVersion(version catalog.Version) apidiscoveryv2.APIVersionDiscovery {
	resources := byPath(version.Resources)
	subresources := map[string][]apidiscoveryv2.APISubresourceDiscovery{}
	for _, resource := range resources {
		if resource.Subresource != "" {
			subresources[resource.Name] = append(subresources[resource.Name], apidiscoveryv2.APISubresourceDiscovery{
				Subresource: resource.Subresource, ResponseKind: new(responseKind(resource)), Verbs: resource.Verbs(),
			})
		}
	}
	entry := apidiscoveryv2.APIVersionDiscovery{
		Version: version.Name, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent,
	}
	for _, resource := range resources {
		if resource.Subresource != "" {
			continue
		}
		scope := apidiscoveryv2.ScopeCluster
		if resource.Namespaced {
			scope = apidiscoveryv2.ScopeNamespace
		}
		entry.Resources = append(entry.Resources, apidiscoveryv2.APIResourceDiscovery{
			Resource: resource.Name, SingularResource: resource.Singular, ResponseKind: new(responseKind(resource)),
			Scope: scope, Verbs: resource.Verbs(), ShortNames: resource.ShortNames, Categories: resource.Categories,
			Subresources: subresources[resource.Name],
		})
	}
	return entry
}
