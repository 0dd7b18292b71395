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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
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

	byKind map[schema.GroupKind]Resource
}

func newCatalog(documents ...[]discoveryv2.APIGroupDiscovery) *Catalog {
	c := &Catalog{Current: map[schema.GroupVersion]bool{}, byKind: map[schema.GroupKind]Resource{}}
	for _, groups := range documents {
		for _, group := range groups {
			c.add(group)
		}
	}
	return c
}

func (c *Catalog) add(group discoveryv2.APIGroupDiscovery) {
	seen := map[string]bool{}
	for _, version := range group.Versions {
		gv := schema.GroupVersion{Group: group.Name, Version: version.Version}
		if c.Current[gv] = version.Freshness != discoveryv2.DiscoveryFreshnessStale; !c.Current[gv] {
			continue
		}
		for _, listed := range version.Resources {
			if listed.ResponseKind == nil || seen[listed.Resource] {
				continue
			}
			seen[listed.Resource] = true
			r := Resource{gv.WithResource(listed.Resource), listed.ResponseKind.Kind, listed.Scope == discoveryv2.ScopeNamespace, listed.Verbs}
			c.Resources = append(c.Resources, r)
			if _, found := c.byKind[r.GroupKind()]; !found && r.Supports("get") {
				c.byKind[r.GroupKind()] = r
			}
		}
	}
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
		etag, err := d.client.call(ctx, request{method: http.MethodGet, path: path, accept: discoveryType, etag: etags[i]}, &document)
		if err != nil {
			return nil, fmt.Errorf("reading discovery: %w", err)
		}
		if etag == "" || etag != etags[i] {
			etags[i], groups[i] = etag, document.Items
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
func (d *Discovery) Read(ctx context.Context, kind schema.GroupKind, namespace, name string) (*Object, error) {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/%") {
		return nil, fmt.Errorf("a %s named %q %w", kind, name, ErrNotServed)
	}
	if known := d.latest.Load(); known != nil {
		if object, err := d.readIn(ctx, known, kind, namespace, name); !errors.Is(err, ErrNotServed) {
			return object, err
		}
	}
	current, err := d.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	return d.readIn(ctx, current, kind, namespace, name)
}

func (d *Discovery) readIn(ctx context.Context, catalog *Catalog, kind schema.GroupKind, namespace, name string) (*Object, error) {
	resource, found := catalog.byKind[kind]
	if !found {
		return nil, fmt.Errorf("the kind %s %w", kind, ErrNotServed)
	}
	if resource.Namespaced && namespace == "" {
		return nil, fmt.Errorf("the kind %s %w outside a namespace", kind, ErrNotServed)
	}
	object, err := d.client.Metadata(ctx, resource, namespace, name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the kind %s %w at %s", kind, ErrNotServed, resource.Version)
	}
	return object, err
}
