package catalog

import "k8s.io/apimachinery/pkg/runtime/schema"

// Group is an API group and its served versions, the preferred one first.
type Group struct {
	// Name is empty for the core group.
	Name string
	// Priority orders groups in discovery, highest first, as an APIService's groupPriorityMinimum does.
	Priority int32
	Versions []Version
}

// Version is one served version of a group.
type Version struct {
	Name string
	// Priority is an APIService's versionPriority.
	Priority  int32
	Resources []*Resource
}

// Catalog is an immutable set of groups, indexed for routing.
type Catalog struct {
	groups    []Group
	resources map[resourceKey]*Resource
}

type resourceKey struct {
	schema.GroupVersionResource
	subresource string
}

// New indexes groups, which are given in discovery order.
func New(groups []Group) *Catalog {
	c := &Catalog{groups: groups, resources: map[resourceKey]*Resource{}}
	for _, group := range groups {
		for _, version := range group.Versions {
			for _, resource := range version.Resources {
				c.resources[resourceKey{resource.GroupVersionResource(), resource.Subresource}] = resource
			}
		}
	}
	return c
}

// Groups returns the groups in discovery order. The caller must not modify them.
func (c *Catalog) Groups() []Group { return c.groups }

// Find returns the resource or subresource, or nil if it is not served.
func (c *Catalog) Find(resource schema.GroupVersionResource, subresource string) *Resource {
	return c.resources[resourceKey{resource, subresource}]
}
