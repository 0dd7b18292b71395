package metrics

import (
	"net/http"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
)

// served bounds the label values: every one comes from here or from a constant, none from a client.
type served struct {
	catalog *catalog.Catalog
	// byKeyPrefix maps the start of a storage key, up to and including a slash, to its resource.
	byKeyPrefix map[string]schema.GroupResource
	// isCustom is asked with no version about a resource that a storage key names.
	isCustom servesFunc
	// customPrefix is what precedes GROUP/PLURAL/ in the keys of custom resources.
	customPrefix string
}

type servesFunc = func(resource schema.GroupVersionResource, subresource string) bool

// SetCustomResources gives series to the resources that come and go. Call it after SetCatalog.
func (m *Metrics) SetCustomResources(serves servesFunc, storagePrefix string) {
	extended := *m.served.Load()
	extended.isCustom, extended.customPrefix = serves, strings.TrimSuffix(storagePrefix, "/")+"/"
	m.served.Store(&extended)
}

// SetCatalog says which resources have series. A request for any other is not counted, and its
// storage calls are counted with no resource.
func (m *Metrics) SetCatalog(resources *catalog.Catalog) {
	byKeyPrefix := map[string]schema.GroupResource{}
	for _, group := range resources.Groups() {
		for _, version := range group.Versions {
			for _, resource := range version.Resources {
				if resource.Stored == nil || resource.Subresource != "" {
					continue
				}
				// Where two groups share their keys, as events do, the first names them.
				prefix := resource.Stored.Collection().KeyPrefix()
				if _, taken := byKeyPrefix[prefix]; !taken {
					byKeyPrefix[prefix] = resource.GroupVersionResource().GroupResource()
				}
			}
		}
	}
	none := func(schema.GroupVersionResource, string) bool { return false }
	m.served.Store(&served{catalog: resources, byKeyPrefix: byKeyPrefix, isCustom: none})
}

func (s *served) resourceOfKey(key string) schema.GroupResource {
	for end := range len(key) {
		if key[end] == '/' {
			if resource, ok := s.byKeyPrefix[key[:end+1]]; ok {
				return resource
			}
		}
	}
	group, below, _ := strings.Cut(strings.TrimPrefix(key, s.customPrefix), "/")
	plural, _, _ := strings.Cut(below, "/")
	if resource := (schema.GroupResource{Group: group, Resource: plural}); s.isCustom(resource.WithVersion(""), "") {
		return resource
	}
	return schema.GroupResource{}
}

type labels struct {
	verb, group, version, resource, subresource, scope, component string
}

// countedPaths are the paths that are no resource but have series, and their subresource labels.
var countedPaths = map[string]string{
	"/api": "/api", "/apis": "/apis", "/version": "/version", "/metrics": "/metrics",
	"/healthz": "/healthz", "/livez": "/livez", "/readyz": "/readyz",
	"/openapi/v2": "openapi/v2", "/openapi/v3": "openapi/v3",
}

// label reports false for a request that gets no series.
func (s *served) label(r *http.Request, info *request.RequestInfo) (labels, bool) {
	if !info.IsResourceRequest {
		subresource, counted := countedPaths[info.Path]
		return labels{verb: verbLabel(r, info), subresource: subresource}, counted
	}
	resource := schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}
	if s.catalog.Find(resource, info.Subresource) == nil &&
		(resource.Version == "" || !s.isCustom(resource, info.Subresource)) {
		return labels{}, false
	}
	scope := "cluster"
	if info.Name != "" || info.Verb == "create" {
		scope = "resource"
	} else if info.Namespace != "" {
		scope = "namespace"
	}
	return labels{
		verb: verbLabel(r, info), group: resource.Group, version: resource.Version,
		resource: resource.Resource, subresource: info.Subresource, scope: scope, component: "apiserver",
	}, true
}

func verbLabel(r *http.Request, info *request.RequestInfo) string {
	switch info.Subresource {
	case "attach", "exec", "log", "portforward", "proxy":
		return "CONNECT"
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		if info.Verb == "watch" {
			return "WATCH"
		}
		if info.IsResourceRequest && info.Name == "" {
			return "LIST"
		}
		return http.MethodGet
	case http.MethodPatch:
		if strings.HasPrefix(r.Header.Get("Content-Type"), "application/apply-patch+") {
			return "APPLY"
		}
		return http.MethodPatch
	case http.MethodPost, http.MethodPut, http.MethodDelete:
		return r.Method
	}
	return "other"
}

func dryRunLabel(u *url.URL) string {
	if !strings.Contains(u.RawQuery, "dryRun") {
		return ""
	}
	label := ""
	for _, value := range u.Query()["dryRun"] {
		if value != metav1.DryRunAll {
			return "invalid"
		}
		label = metav1.DryRunAll
	}
	return label
}
