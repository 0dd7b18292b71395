package verbs

import (
	"context"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// call is one request to one endpoint.
type call struct {
	*Verbs
	*endpoint
	w http.ResponseWriter
	r *http.Request
	// ctx carries the namespace as well, as the imported rules expect.
	ctx             context.Context
	namespace, name string

	media respond.Media
	table metav1.TableOptions
}

// newCall settles the form of the answer first, so that no write is made that can't be answered.
func (v *Verbs) newCall(w http.ResponseWriter, r *http.Request, e *endpoint, info *request.RequestInfo) (*call, error) {
	c := &call{Verbs: v, endpoint: e, w: w, r: r, namespace: info.Namespace}
	c.ctx = request.WithNamespace(r.Context(), info.Namespace)
	if len(info.Parts) > 1 {
		c.name = info.Name
	}
	if text := e.deprecation(); text != "" {
		warning.AddWarning(c.ctx, "", text)
		c.auditDeprecation()
	}
	if e.Connect != nil {
		return c, nil // The Accept header is meant for the other end.
	}
	var err error
	if c.media, err = respond.Negotiate(r, e.Model.Serializers.SupportedMediaTypes(), e.converts); err != nil {
		return nil, err
	}
	if c.media.As.Kind == encode.TableKind {
		if err := c.parameters(&c.table); err != nil {
			return nil, err
		}
		if problems := metavalidation.ValidateTableOptions(&c.table); len(problems) > 0 {
			return nil, badRequest("Unable to convert to Table as requested: %v", problems[0])
		}
	}
	return c, nil
}

// parameters reads the query string into options.
func (c *call) parameters(options runtime.Object) error {
	if c.r.URL.RawQuery == "" {
		return nil
	}
	err := metascheme.ParameterCodec.DecodeParameters(c.r.URL.Query(), metav1.SchemeGroupVersion, options)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}

func badRequest(format string, arguments ...any) error {
	return apierrors.NewBadRequest(fmt.Sprintf(format, arguments...))
}

// optionsType is the TypeMeta that webhooks expect on a request's options.
func optionsType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{Kind: kind, APIVersion: metav1.SchemeGroupVersion.String()}
}

// invalidOptions is nil if there are no problems.
func invalidOptions(kind string, problems field.ErrorList) error {
	if len(problems) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", problems)
}

// answer writes an object, a list or a Status in the negotiated form.
func (c *call) answer(code int, object runtime.Object) error {
	body, err := encode.Answer(c.ctx, c.Resource, c.media, &c.table, object)
	if err == nil {
		respond.Bytes(c.w, c.r, code, c.media.MediaType, body)
	}
	return err
}
