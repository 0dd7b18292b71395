package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

const discoveryType = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

// ErrNotServed means that nothing can be said about an object, since the API has no path to it.
var ErrNotServed = errors.New("is not served")

// Catalog is what discovery said at one moment. It is never modified.
type Catalog struct {
	// Resources has each resource once, in the most preferred version that answered.
	Resources []Resource
	// Current tells, for each listed group version, whether its server answered.
	Current map[schema.GroupVersion]bool

	// versions and byKind have every version that answered, the most preferred first.
	versions map[schema.GroupResource][]Resource
	byKind   map[schema.GroupKind][]Resource
}

func newCatalog(documents ...[]discoveryv2.APIGroupDiscovery) *Catalog {
	c := &Catalog{
		Current:  map[schema.GroupVersion]bool{},
		versions: map[schema.GroupResource][]Resource{}, byKind: map[schema.GroupKind][]Resource{},
	}
	for _, groups := range documents {
		for _, group := range groups {
			c.add(group)
		}
	}
	return c
}

func (c *Catalog) add(group discoveryv2.APIGroupDiscovery) {
	for _, version := range group.Versions {
		gv := schema.GroupVersion{Group: group.Name, Version: version.Version}
		c.Current[gv] = version.Freshness != discoveryv2.DiscoveryFreshnessStale
		if !c.Current[gv] {
			continue
		}
		for _, listed := range version.Resources {
			if listed.ResponseKind == nil {
				continue
			}
			namespaced := listed.Scope == discoveryv2.ScopeNamespace
			r := Resource{gv.WithResource(listed.Resource), listed.ResponseKind.Kind, namespaced, listed.Verbs}
			name := r.GroupResource()
			c.versions[name] = append(c.versions[name], r)
			if len(c.versions[name]) == 1 {
				c.Resources = append(c.Resources, r)
			}
			if r.Supports("get") {
				c.byKind[r.GroupKind()] = append(c.byKind[r.GroupKind()], r)
			}
		}
	}
}

// Versions returns a resource in every version that answered.
func (c *Catalog) Versions(name schema.GroupResource) []Resource { return c.versions[name] }

func (c *Catalog) exactly(kind schema.GroupVersionKind) (Resource, bool) {
	for _, r := range c.byKind[kind.GroupKind()] {
		if r.Version == kind.Version {
			return r, true
		}
	}
	return Resource{}, false
}

// resolve finds where to read a kind. The versions of a group may have different servers, each with its own
// storage. So another version stands in only when all have answered, and none is the one that was asked for.
func (c *Catalog) resolve(kind schema.GroupVersionKind) (Resource, error) {
	if r, found := c.exactly(kind); found {
		return r, nil
	}
	for version, current := range c.Current {
		if version.Group == kind.Group && !current {
			return Resource{}, fmt.Errorf("the kind %s %w while discovery fails for %s",
				kind.GroupKind(), ErrNotServed, version)
		}
	}
	if others := c.byKind[kind.GroupKind()]; len(others) > 0 {
		return others[0], nil
	}
	return Resource{}, fmt.Errorf("the kind %s %w", kind.GroupKind(), ErrNotServed)
}

// Discovery maps kinds to resources. It asks the server only when it must.
type Discovery struct {
	client *Client
	latest atomic.Pointer[Catalog]

	reading sync.Mutex
	etags   [2]string
	groups  [2][]discoveryv2.APIGroupDiscovery
}

// NewDiscovery knows nothing until it is first asked.
func NewDiscovery(client *Client) *Discovery { return &Discovery{client: client} }

// Refresh returns a catalog that is no older than the call.
func (d *Discovery) Refresh(ctx context.Context) (*Catalog, error) {
	d.reading.Lock()
	defer d.reading.Unlock()
	etags, groups := d.etags, d.groups
	for i, path := range []string{"/api", "/apis"} {
		var document discoveryv2.APIGroupDiscoveryList
		request := kube.Request{Path: path, Header: http.Header{"Accept": {discoveryType}}}
		if etags[i] != "" {
			request.Header.Set("If-None-Match", etags[i])
		}
		response, err := d.client.Do(ctx, request, &document)
		if err != nil {
			return nil, fmt.Errorf("reading discovery: %w", err)
		}
		if response.Code != http.StatusNotModified {
			etags[i], groups[i] = response.Header.Get("ETag"), document.Items
		}
	}
	if etags != d.etags || etags[0] == "" || etags[1] == "" {
		d.etags, d.groups = etags, groups
		d.latest.Store(newCatalog(groups[:]...))
	}
	return d.latest.Load(), nil
}

// Read returns an object's current metadata, or nil if the server says that it does not exist.
// The namespace is ignored for a kind that has none.
func (d *Discovery) Read(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (*Object, error) {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/%") {
		return nil, fmt.Errorf("a %s named %q %w", kind.GroupKind(), name, ErrNotServed)
	}
	if known := d.latest.Load(); known != nil {
		// Only a current catalog can say that a version is not served.
		if resource, found := known.exactly(kind); found {
			if object, err := d.readAt(ctx, resource, namespace, name); !errors.Is(err, ErrNotServed) {
				return object, err
			}
		}
	}
	current, err := d.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	resource, err := current.resolve(kind)
	if err != nil {
		return nil, err
	}
	return d.readAt(ctx, resource, namespace, name)
}

func (d *Discovery) readAt(ctx context.Context, resource Resource, namespace, name string) (*Object, error) {
	kind := resource.GroupKind()
	if resource.Namespaced && namespace == "" {
		return nil, fmt.Errorf("the kind %s %w outside a namespace", kind, ErrNotServed)
	}
	object, err := d.client.Metadata(ctx, resource, namespace, name)
	if kube.StatusOf(err).Code == http.StatusNotFound {
		return nil, fmt.Errorf("the kind %s %w at %s", kind, ErrNotServed, resource.Version)
	}
	return object, err
}
