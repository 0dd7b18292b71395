package openapi

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
)

var (
	anyType     = []string{"*/*"}
	streamTypes = slices.Concat(objectTypes, []string{
		"application/json;stream=watch", "application/vnd.kubernetes.protobuf;stream=watch",
	})
)

// target is what an operation's path addresses.
type target int

const (
	// item is one object, or a subresource of it.
	item target = iota
	collection
	// everyNamespace is the collection of a namespaced resource across namespaces.
	everyNamespace
)

// operation is one verb of one resource. Clients generate code from these names and sentences, so
// they are kube-apiserver's.
type operation struct {
	method string
	// action is the value of x-kubernetes-action.
	action string
	// verb and suffix frame the operation id.
	verb, suffix string
	// methodName tells a connection's operations apart.
	methodName  string
	description string
	target      target
	// watchPath puts the operation under the deprecated /watch/ prefix.
	watchPath bool

	query        []common.Parameter
	body         model
	optionalBody bool
	// consumes and produces default to anything and to the encodings of a single object.
	consumes, produces []string
	responses          []common.StatusCodeResponse
}

// subject is a resource, with the names that its operations share.
type subject struct {
	*catalog.Resource
	names      versionNames
	parentKind string
	object     model
}

func describeResource(names versionNames, resource *catalog.Resource, parentKind string) ([]common.Route, error) {
	object, err := modelOfKind(resource, resource.Kind)
	if err != nil {
		return nil, err
	}
	s := subject{Resource: resource, names: names, parentKind: parentKind, object: object}
	switch {
	case resource.Connect != nil:
		return s.connectRoutes()
	case resource.Stream != nil:
		return s.streamRoutes()
	}
	var routes []common.Route
	for _, verb := range resource.Verbs() {
		operations, err := s.operations(verb)
		if err != nil {
			return nil, err
		}
		for _, op := range operations {
			routes = append(routes, s.route(op))
			if op.method == http.MethodGet && op.target == collection && s.Namespaced {
				op.target = everyNamespace
				routes = append(routes, s.route(op))
			}
		}
	}
	return routes, nil
}

func (s subject) operations(verb string) ([]operation, error) {
	specified := s.partOf("the specified " + s.parentKind)
	some := s.partOf(withArticle(s.parentKind))
	status := modelOf(metav1.Status{})
	switch verb {
	case "get":
		return []operation{{
			method: http.MethodGet, action: "get", verb: "read", description: "read " + specified,
			responses: responses(s.object, http.StatusOK),
		}}, nil
	case "list":
		return s.list()
	case "watch":
		return s.watches(), nil
	case "create":
		where := collection
		if s.Subresource != "" {
			where = item
		}
		return []operation{{
			method: http.MethodPost, action: "post", verb: "create", description: "create " + some, target: where,
			query: queryParameters(metav1.CreateOptions{}), body: s.object,
			responses: responses(s.object, http.StatusOK, http.StatusCreated, http.StatusAccepted),
		}}, nil
	case "update":
		return []operation{{
			method: http.MethodPut, action: "put", verb: "replace", description: "replace " + specified,
			query: queryParameters(metav1.UpdateOptions{}), body: s.object,
			responses: responses(s.object, http.StatusOK, http.StatusCreated),
		}}, nil
	case "patch":
		return []operation{{
			method: http.MethodPatch, action: "patch", verb: "patch", description: "partially update " + specified,
			query: queryParameters(metav1.PatchOptions{}), body: modelOf(metav1.Patch{}), consumes: s.PatchTypes(),
			responses: responses(s.object, http.StatusOK, http.StatusCreated),
		}}, nil
	case "delete":
		answer := status
		if s.DocumentsDeleted {
			answer = s.object
		}
		return []operation{{
			method: http.MethodDelete, action: "delete", verb: "delete", description: "delete " + some,
			query: queryParameters(metav1.DeleteOptions{}), body: modelOf(metav1.DeleteOptions{}), optionalBody: true,
			responses: responses(answer, http.StatusOK, http.StatusAccepted),
		}}, nil
	case "deletecollection":
		return []operation{{
			method: http.MethodDelete, action: "deletecollection", verb: "delete",
			description: "delete collection of " + s.parentKind, target: collection,
			query: slices.Concat(queryParameters(metav1.DeleteOptions{}),
				queryParameters(metav1.ListOptions{}, "watch", "allowWatchBookmarks")),
			body: modelOf(metav1.DeleteOptions{}), optionalBody: true,
			responses: responses(status, http.StatusOK),
		}}, nil
	default:
		return nil, fmt.Errorf("the verb %q has no OpenAPI description", verb)
	}
}

func (s subject) list() ([]operation, error) {
	list, err := modelOfKind(s.Resource, s.Kind.GroupVersion().WithKind(s.Kind.Kind+"List"))
	if err != nil {
		return nil, err
	}
	does := "list"
	if slices.Contains(s.Verbs(), "watch") {
		does = "list or watch"
	}
	return []operation{{
		method: http.MethodGet, action: "list", verb: "list", description: does + " objects of kind " + s.parentKind,
		target: collection, query: queryParameters(metav1.ListOptions{}), produces: streamTypes,
		responses: responses(list, http.StatusOK),
	}}, nil
}

func (s subject) watches() []operation {
	const deprecated = ". deprecated: use the 'watch' parameter with a list operation instead"
	one := operation{
		method: http.MethodGet, action: "watch", verb: "watch", watchPath: true,
		description: "watch changes to an object of kind " + s.parentKind + deprecated +
			", filtered to a single item with the 'fieldSelector' parameter.",
		query: queryParameters(metav1.ListOptions{}), produces: streamTypes,
		responses: responses(modelOf(metav1.WatchEvent{}), http.StatusOK),
	}
	many := one
	many.action, many.suffix, many.target = "watchlist", "List", collection
	many.description = "watch individual changes to a list of " + s.parentKind + deprecated + "."
	return []operation{one, many}
}

func (s subject) route(op operation) *route {
	r := &route{
		method: op.method, path: "/" + s.names.path,
		id: s.operationID(op), tag: s.names.tag, description: op.description,
		consumes: anyType, produces: objectTypes,
		parameters: slices.Clone(op.query),
		body:       op.body, responses: op.responses,
		extensions: map[string]any{
			actionExtension: op.action,
			kindExtension:   metav1.GroupVersionKind(s.Kind),
		},
	}
	if s.Connect == nil {
		r.parameters = slices.Insert(r.parameters, 0, common.Parameter(prettyParameter))
	}
	if op.consumes != nil {
		r.consumes = op.consumes
	}
	if op.produces != nil {
		r.produces = op.produces
	}
	if op.body != "" {
		r.parameters = append(r.parameters, parameter{
			name: "body", kind: common.BodyParameterKind, required: !op.optionalBody,
		})
	}
	if op.watchPath {
		r.path += "/watch"
	}
	if s.Namespaced && op.target != everyNamespace {
		r.path += "/namespaces/{namespace}"
		r.parameters = append(r.parameters, namespaceParameter)
	}
	r.path += "/" + s.Name
	if op.target == item {
		r.path += "/{name}"
		r.parameters = append(r.parameters, pathParameter("name", "name of the "+s.Kind.Kind))
	}
	if s.Subresource != "" {
		r.path += "/" + s.Subresource
	}
	return r
}

// operationID gives ids such as deleteAppsV1CollectionNamespacedDeployment.
func (s subject) operationID(op operation) string {
	id := op.verb + s.names.id + op.methodName
	if op.action == "deletecollection" {
		id += "Collection"
	}
	if s.Namespaced && op.target != everyNamespace {
		id += "Namespaced"
	}
	id += s.parentKind + identifier(s.Subresource, true) + op.suffix
	if op.target == everyNamespace {
		id += "ForAllNamespaces"
	}
	return id
}

// partOf turns "a Pod" into "status of a Pod" for a subresource.
func (s subject) partOf(whole string) string {
	if s.Subresource == "" {
		return whole
	}
	return s.Subresource + " of " + whole
}

func withArticle(kind string) string {
	switch {
	case strings.HasSuffix(kind, "s") && !strings.HasSuffix(kind, "ss"):
		return kind
	case strings.IndexAny(kind, "AEIOU") == 0:
		return "an " + kind
	default:
		return "a " + kind
	}
}

func modelOfKind(resource *catalog.Resource, kind schema.GroupVersionKind) (model, error) {
	sample, err := resource.Model.Creater.New(kind)
	if err != nil {
		return "", err
	}
	return model(util.GetCanonicalTypeName(sample)), nil
}
