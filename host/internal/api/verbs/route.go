package verbs

import (
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// routes finds a request's endpoint from the same RequestInfo that it was authorized by, so that
// what is served is always what was allowed.
type routes struct {
	versions  map[schema.GroupVersion]bool
	endpoints map[*catalog.Resource]*endpoint
}

func newRoutes(served *catalog.Catalog) *routes {
	t := &routes{versions: map[schema.GroupVersion]bool{}, endpoints: map[*catalog.Resource]*endpoint{}}
	for _, group := range served.Groups() {
		for _, version := range group.Versions {
			for _, resource := range version.Resources {
				t.versions[resource.GroupVersion] = true
				t.endpoints[resource] = newBuiltin(resource)
			}
		}
	}
	return t
}

// Handler serves the resource requests of served's group versions, and passes all else to next.
func (v *Verbs) Handler(served *catalog.Catalog, next http.Handler) http.Handler {
	shared, _ := v.routes.LoadOrStore(served, newRoutes(served))
	routes := shared.(*routes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, ok := request.RequestInfoFrom(r.Context())
		if !ok || !routes.owns(info) {
			next.ServeHTTP(w, r)
			return
		}
		name := schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}
		if resource := served.Find(name, info.Subresource); resource != nil {
			v.serve(w, r, info, routes.endpoints[resource])
		} else {
			respond.Error(w, r, respond.NoRoute(http.StatusNotFound))
		}
	})
}

// ServeCustom serves a request that info routes to custom. A request for a subresource that does
// not exist is routed to its parent, which refuses it.
func (v *Verbs) ServeCustom(w http.ResponseWriter, r *http.Request, info *request.RequestInfo, custom *Custom) {
	if text := custom.deprecation(); text != "" {
		warning.AddWarning(r.Context(), "", text) // Refusals carry it too.
	}
	v.serve(w, r, info, &custom.endpoint)
}

func (t *routes) owns(info *request.RequestInfo) bool {
	underOwnRoot := !strings.HasPrefix(info.Path, "//") && (info.APIPrefix == "api") == (info.APIGroup == "")
	version := schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}
	return info.IsResourceRequest && underOwnRoot && t.versions[version]
}

// choose returns what serves a request. kube-apiserver routes a built-in resource by method and
// media type, and a custom one by the verb alone, so the two are refused differently.
func (e *endpoint) choose(r *http.Request, info *request.RequestInfo) (func(*call) error, error) {
	name := e.GroupVersionResource().GroupResource()
	switch {
	case info.Subresource != e.Subresource:
		return nil, apierrors.NewNotFound(name, info.Name)
	case !wellFormed(e.Resource, info):
		return nil, respond.NoRoute(http.StatusNotFound)
	case connects(e.Resource, r.Method) && info.Verb != "watch":
		return (*call).connect, nil
	}
	verbs := verbsAt(e.Resource, info)
	found := slices.IndexFunc(verbs, func(v verb) bool { return v.name == info.Verb })
	switch {
	case found >= 0 && e.Custom:
		return verbs[found].serve, nil
	case e.Custom:
		return nil, apierrors.NewMethodNotSupported(name, info.Verb)
	case found >= 0 && verbs[found].method == r.Method:
		return verbs[found].serve, checkMediaTypes(r, e.Resource, info.Verb)
	case found < 0 && info.Verb == "watch" && len(info.Parts) == 1 && e.List != nil:
		return (*call).refuseWatch, nil
	case found < 0 && info.Verb == "watch", len(verbs) == 0 && e.Connect == nil:
		return nil, respond.NoRoute(http.StatusNotFound)
	}
	return nil, respond.NoRoute(http.StatusMethodNotAllowed)
}

// wellFormed reports whether the path has just the segments that the resource's scope calls for.
func wellFormed(resource *catalog.Resource, info *request.RequestInfo) bool {
	named, parts := len(info.Parts) > 1, info.Parts
	if resource.TakesSubpath() {
		parts = parts[:subresourceParts]
	}
	switch {
	case info.Verb == "proxy", len(parts) > subresourceParts, slices.Contains(parts, ""):
		return false
	case resource.Namespaced:
		return info.Namespace != "" || !named
	case named && resource.InOwnNamespace:
		return info.Namespace == info.Name
	}
	return info.Namespace == ""
}

type verb struct {
	method, name string
	serve        func(*call) error
}

// verbsAt lists what a path of the request's shape offers.
func verbsAt(resource *catalog.Resource, info *request.RequestInfo) []verb {
	verbs := make([]verb, 0, 8)
	add := func(served bool, method, name string, serve func(*call) error) {
		if served {
			verbs = append(verbs, verb{method, name, serve})
		}
	}
	watchable := resource.Stored != nil && resource.Subresource == ""
	add(watchable, http.MethodGet, "watch", (*call).watch)
	if len(info.Parts) == 1 {
		inScope := !resource.Namespaced || info.Namespace != ""
		add(watchable || resource.List != nil, http.MethodGet, "list", (*call).list)
		add(inScope && resource.Create != nil, http.MethodPost, "create", (*call).create)
		deletable := inScope && resource.DeleteCollection != nil
		add(deletable, http.MethodDelete, "deletecollection", (*call).deleteCollection)
		return verbs
	}
	add(resource.Stored != nil || resource.Get != nil, http.MethodGet, "get", (*call).get)
	add(resource.Stream != nil, http.MethodGet, "get", (*call).stream)
	add(resource.Subresource != "" && resource.Create != nil, http.MethodPost, "create", (*call).create)
	add(resource.Update != nil, http.MethodPut, "update", (*call).update)
	add(resource.Patchable(), http.MethodPatch, "patch", (*call).patch)
	add(resource.Delete != nil, http.MethodDelete, "delete", (*call).delete)
	return verbs
}
