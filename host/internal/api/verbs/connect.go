package verbs

import (
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// subresourceParts counts the segments up to a subresource's name: pods, NAME, proxy.
const subresourceParts = 3

func connects(resource *catalog.Resource, method string) bool {
	return resource.Connect != nil && slices.Contains(resource.Connect.ConnectMethods(), method)
}

// connect admits a request by its options, and hands the rest of the exchange over.
func (c *call) connect() error {
	query := c.r.URL.Query()
	if query.Has("dryRun") {
		return apierrors.NewBadRequest("dryRun is not supported")
	}
	options, takesSubpath, subpathKey := c.Connect.NewConnectOptions()
	if takesSubpath {
		info, _ := request.RequestInfoFrom(c.ctx)
		query.Set(subpathKey, subpath(info))
	}
	if err := c.ownOptions(query, options); err != nil {
		return err
	}
	attributes := c.attributes(operation{kind: admission.Connect}, options, nil)
	if err := c.admission.Admit(c.ctx, attributes, c.Model); err != nil {
		return err
	}
	if err := c.admission.Validate(c.ctx, attributes, c.Model); err != nil {
		return err
	}
	handler, err := c.Connect.Connect(c.ctx, c.name, options, responder{c})
	if err == nil {
		handler.ServeHTTP(c.w, c.r)
	}
	return err
}

// subpath is what follows the subresource's name, with a final slash if the request has one.
func subpath(info *request.RequestInfo) string {
	path := strings.Join(info.Parts[subresourceParts:], "/")
	if path != "" && path[0] != '/' {
		path = "/" + path
	}
	if strings.HasSuffix(info.Path, "/") {
		path += "/"
	}
	return path
}

// ownOptions reads a query into options of the resource's own group, with their defaults.
func (c *call) ownOptions(query url.Values, options runtime.Object) error {
	if err := c.Model.Parameters.DecodeParameters(query, c.GroupVersion, options); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}

// responder answers for a connection that could not be made.
type responder struct{ *call }

func (r responder) Object(code int, object runtime.Object) {
	respond.Object(r.w, r.r, r.Model.Serializers, r.GroupVersion, code, object)
}

func (r responder) Error(err error) { respond.Error(r.w, r.r, err) }
