package openapi

import (
	"net/http"

	"k8s.io/kube-openapi/pkg/common"
)

// The types in this file are plain data behind kube-openapi's route interfaces.

type container struct {
	root   string
	routes []common.Route
}

func (c container) RootPath() string                   { return c.root }
func (c container) PathParameters() []common.Parameter { return nil }
func (c container) Routes() []common.Route             { return c.routes }

// model is the name of a type's definition.
type model string

func (m model) OpenAPIModelName() string { return string(m) }

type route struct {
	method, path       string
	id, description    string
	tag                string
	consumes, produces []string
	parameters         []common.Parameter
	// body is empty for a route that takes none.
	body       model
	responses  []common.StatusCodeResponse
	extensions map[string]any
}

func (r *route) Method() string                                   { return r.method }
func (r *route) Path() string                                     { return r.path }
func (r *route) OperationName() string                            { return r.id }
func (r *route) Description() string                              { return r.description }
func (r *route) Consumes() []string                               { return r.consumes }
func (r *route) Produces() []string                               { return r.produces }
func (r *route) Parameters() []common.Parameter                   { return r.parameters }
func (r *route) StatusCodeResponses() []common.StatusCodeResponse { return r.responses }
func (r *route) Metadata() map[string]any                         { return r.extensions }
func (r *route) ResponsePayloadSample() any                       { return nil }

func (r *route) RequestPayloadSample() any {
	if r.body == "" {
		return nil
	}
	return r.body
}

func operationIDAndTags(r common.Route) (string, []string, error) {
	return r.OperationName(), []string{r.(*route).tag}, nil
}

type response struct {
	code    int
	message string
	model   model
}

func (r response) Code() int       { return r.code }
func (r response) Message() string { return r.message }
func (r response) Model() any      { return r.model }

// textResponse is a success whose body has no definition.
type textResponse struct{}

func (textResponse) Code() int       { return http.StatusOK }
func (textResponse) Message() string { return http.StatusText(http.StatusOK) }
func (textResponse) Model() any      { return "" }

type parameter struct {
	name, description string
	kind              common.ParameterKind
	dataType          string
	required          bool
}

func (p parameter) Name() string               { return p.name }
func (p parameter) Description() string        { return p.description }
func (p parameter) Kind() common.ParameterKind { return p.kind }
func (p parameter) DataType() string           { return p.dataType }
func (p parameter) Required() bool             { return p.required }
func (p parameter) AllowMultiple() bool        { return false }
