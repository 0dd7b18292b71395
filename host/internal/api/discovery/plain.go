package discovery

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
)

// The core group's documents carry no apiVersion: they are older than the field.

func coreVersions(core []groupversions.Group, serverAddress string) *metav1.APIVersions {
	document := &metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}}
	document.ServerAddressByClientCIDRs = []metav1.ServerAddressByClientCIDR{
		{ClientCIDR: "0.0.0.0/0", ServerAddress: serverAddress},
	}
	for _, group := range core {
		for _, version := range group.Versions {
			document.Versions = append(document.Versions, version.Version)
		}
	}
	return document
}

func groupList(groups []groupversions.Group) *metav1.APIGroupList {
	list := &metav1.APIGroupList{
		TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}, Groups: []metav1.APIGroup{},
	}
	for _, group := range groups {
		list.Groups = append(list.Groups, groupEntry(group))
	}
	return list
}

func groupDocument(group groupversions.Group) *metav1.APIGroup {
	document := groupEntry(group)
	document.TypeMeta = metav1.TypeMeta{Kind: "APIGroup", APIVersion: "v1"}
	return &document
}

func groupEntry(group groupversions.Group) metav1.APIGroup {
	entry := metav1.APIGroup{Name: group.Name}
	for i, version := range group.Versions {
		named := metav1.GroupVersionForDiscovery{
			GroupVersion: group.Name + "/" + version.Version, Version: version.Version,
		}
		if i == 0 {
			entry.PreferredVersion = named
		}
		entry.Versions = append(entry.Versions, named)
	}
	return entry
}

func resourceList(version *groupversions.Entry) *metav1.APIResourceList {
	list := &metav1.APIResourceList{TypeMeta: metav1.TypeMeta{Kind: "APIResourceList"}, GroupVersion: version.String()}
	if version.Group != "" {
		list.APIVersion = "v1"
	}
	if version.Builtin == nil {
		list.APIResources = version.Resources()
		return list
	}
	for _, resource := range byPath(version.Builtin.Resources) {
		kind := responseKind(resource)
		entry := metav1.APIResource{
			Name: resource.Path(), Namespaced: resource.Namespaced, Verbs: resource.Verbs(),
			Group: kind.Group, Version: kind.Version, Kind: kind.Kind,
		}
		if resource.Subresource == "" {
			entry.SingularName = resource.Singular
			entry.ShortNames = resource.ShortNames
			entry.Categories = resource.Categories
			entry.StorageVersionHash = resource.StorageVersionHash
		}
		list.APIResources = append(list.APIResources, entry)
	}
	return list
}

// responseKind leaves out a group and version that are the resource's own.
func responseKind(resource *catalog.Resource) metav1.GroupVersionKind {
	if resource.Kind.GroupVersion() == resource.GroupVersion {
		return metav1.GroupVersionKind{Kind: resource.Kind.Kind}
	}
	return metav1.GroupVersionKind(resource.Kind)
}

func byPath(resources []*catalog.Resource) []*catalog.Resource {
	return slices.SortedFunc(slices.Values(resources), func(a, b *catalog.Resource) int {
		return strings.Compare(a.Path(), b.Path())
	})
}
