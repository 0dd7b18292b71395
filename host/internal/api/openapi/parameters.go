package openapi

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/common"
)

var (
	prettyParameter = parameter{
		name: "pretty", kind: common.QueryParameterKind, dataType: "string",
		description: "If 'true', then the output is pretty printed. Defaults to 'false' " +
			"unless the user-agent indicates a browser or command-line HTTP tool (curl and wget).",
	}
	namespaceParameter = pathParameter("namespace", "object name and auth scope, such as for teams and projects")
)

func pathParameter(name, description string) parameter {
	return parameter{
		name: name, description: description, kind: common.PathParameterKind, dataType: "string", required: true,
	}
}

// documented is an options type, such as metav1.ListOptions.
type documented interface {
	SwaggerDoc() map[string]string
}

// queryParameters lists the fields of an options struct that a query string can carry.
func queryParameters(options documented, except ...string) []common.Parameter {
	descriptions := options.SwaggerDoc()
	var parameters []common.Parameter
	for field := range reflect.TypeOf(options).Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		dataType := queryType(field.Type)
		if name == "" || dataType == "" || slices.Contains(except, name) {
			continue
		}
		parameters = append(parameters, parameter{
			name: name, description: descriptions[name], kind: common.QueryParameterKind, dataType: dataType,
		})
	}
	return parameters
}

// queryType is empty for a type that has no form in a query string.
func queryType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		return queryType(t.Elem())
	case reflect.String:
		return "string"
	case reflect.Bool:
		return "boolean"
	case reflect.Int32, reflect.Int64:
		return "integer"
	default:
		return ""
	}
}
