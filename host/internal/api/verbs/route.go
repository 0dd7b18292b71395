package verbs

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/deprecation"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
)

// routes finds a request's endpoint from the same RequestInfo that it was authorized by, so that
// what is served is always what was allowed.
type routes struct {
	catalog   *catalog.Catalog
	versions  map[schema.GroupVersion]bool
	endpoints map[*catalog.Resource]*endpoint
}

// endpoint is a resource with what serving it has worked out.
type endpoint struct {
	*catalog.Resource
	converts respond.Converts
	// deprecation is the warning for every request, or empty.
	deprecation func() string
	// forms maps formKey to *render.Form.
	forms sync.Map
	// succession is nil on built-in resources, which never change.
	succession *Succession
}

type formKey struct {
	kind     schema.GroupVersionKind
	protobuf bool
}

func newRoutes(served *catalog.Catalog) *routes {
	t := &routes{catalog: served, versions: map[schema.GroupVersion]bool{}, endpoints: map[*catalog.Resource]*endpoint{}}
	for _, group := range served.Groups() {
		for _, groupVersion := range group.Versions {
			for _, resource := range groupVersion.Resources {
				t.versions[resource.GroupVersion] = true
				t.endpoints[resource] = &endpoint{
					Resource:    resource,
					converts:    encode.Converts(resource),
					deprecation: sync.OnceValue(func() string { return deprecationWarning(resource) }),
				}
			}
		}
	}
	return t
}

func deprecationWarning(resource *catalog.Resource) string {
	object, err := resource.Model.Creater.New(resource.Kind)
	if err != nil {
		return ""
	}
	object.GetObjectKind().SetGroupVersionKind(resource.Kind)
	major, minor, _ := deprecation.MajorMinor(version.Info())
	if !deprecation.IsDeprecated(object, major, minor) {
		return ""
	}
	return deprecation.WarningMessage(object)
}

func (t *routes) owns(info *request.RequestInfo) bool {
	return info.IsResourceRequest && !strings.HasPrefix(info.Path, "//") && (info.APIPrefix == "api") == (info.APIGroup == "") &&
		t.versions[schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}]
}

func (t *routes) find(r *http.Request, info *request.RequestInfo) (*endpoint, func(*call) error, error) {
	resource := t.catalog.Find(schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}, info.Subresource)
	if resource == nil || !wellFormed(resource, info) {
		return nil, nil, noRoute(http.StatusNotFound)
	}
	if connects(resource, r.Method) && info.Verb != "watch" {
		return t.endpoints[resource], (*call).connect, nil
	}
	verbs := verbsAt(resource, info)
	if len(verbs) == 0 && resource.Connect == nil {
		return nil, nil, noRoute(http.StatusNotFound)
	}
	for _, verb := range verbs {
		if verb.method == r.Method && verb.name == info.Verb {
			return t.endpoints[resource], verb.serve, checkMediaTypes(r, resource, verb.name)
		}
	}
	if !slices.ContainsFunc(verbs, func(v verb) bool { return v.name == "watch" }) && info.Verb == "watch" {
		if len(info.Parts) == 1 && resource.List != nil {
			return t.endpoints[resource], (*call).refuseWatch, nil
		}
		return nil, nil, noRoute(http.StatusNotFound)
	}
	return nil, nil, noRoute(http.StatusMethodNotAllowed)
}

func noRoute(code int) error {
	return apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false)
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
	case named && resource.GroupVersion.Group == "" && resource.Name == "namespaces":
		// RequestInfo counts a Namespace as lying in itself.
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
		add(inScope && resource.DeleteCollection != nil, http.MethodDelete, "deletecollection", (*call).deleteCollection)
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

// form returns the reusable form of media, or nil if media has to be encoded whole. metadataKind is
// the kind by which a client would ask for metadata only, here.
func (e *endpoint) form(media respond.Media, metadataKind string) *encode.Form {
	key := formKey{kind: e.Kind, protobuf: media.MediaType == runtime.ContentTypeProtobuf}
	switch {
	case media.Pretty, !key.protobuf && media.MediaType != runtime.ContentTypeJSON:
		return nil
	case media.As.Kind == metadataKind && media.As.Version == "v1":
		key.kind = media.As.GroupVersion().WithKind(encode.MetadataKind)
	case !media.As.Empty():
		return nil
	}
	form, ok := e.forms.Load(key)
	if !ok {
		form, _ = e.forms.LoadOrStore(key, encode.NewForm(e.Resource, key.kind, key.protobuf))
	}
	return form.(*encode.Form)
}
