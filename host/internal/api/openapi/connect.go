package openapi

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/common"
)

// textAnswer is the response of what relays bytes rather than objects.
var textAnswer = []common.StatusCodeResponse{textResponse{}}

// connectRoutes has a route for each method and, for a proxy, another that takes a path.
func (s subject) connectRoutes() ([]common.Route, error) {
	options, _, _ := s.Connect.NewConnectOptions()
	query, err := s.optionParameters(options)
	if err != nil {
		return nil, err
	}
	var routes []common.Route
	for _, method := range s.Connect.ConnectMethods() {
		op := operation{
			method: method, action: "connect", verb: "connect", methodName: method[:1] + strings.ToLower(method[1:]),
			description: "connect " + method + " requests to " + s.partOf(s.parentKind),
			query:       query, produces: anyType, responses: textAnswer,
		}
		routes = append(routes, s.route(op))
		if s.TakesSubpath() {
			op.suffix = "WithPath"
			below := s.route(op)
			below.path += "/{path}"
			below.parameters = append(below.parameters, pathParameter("path", "path to the resource"))
			routes = append(routes, below)
		}
	}
	return routes, nil
}

func (s subject) streamRoutes() ([]common.Route, error) {
	query, err := s.optionParameters(s.Stream.NewOptions())
	if err != nil {
		return nil, err
	}
	return []common.Route{s.route(operation{
		method: http.MethodGet, action: "get", verb: "read",
		description: "read " + s.partOf("the specified "+s.parentKind), query: query,
		produces: slices.Concat([]string{"text/plain"}, objectTypes), responses: textAnswer,
	})}, nil
}

// optionParameters describes options that are given in hub form, by their served version.
func (s subject) optionParameters(hub runtime.Object) ([]common.Parameter, error) {
	served, err := s.Model.Convertor.ConvertToVersion(hub, s.GroupVersion)
	if err != nil {
		return nil, err
	}
	options, ok := reflect.ValueOf(served).Elem().Interface().(documented)
	if !ok {
		return nil, fmt.Errorf("%T does not describe its fields", served)
	}
	return queryParameters(options), nil
}
