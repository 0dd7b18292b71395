package verbs

import (
	"context"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
)

// Custom is a resource that is served only until its definition changes. Nothing that was rendered
// for one is ever sent for another.
type Custom struct{ endpoint }

// Succession tells open watches what becomes of a custom resource.
type Succession struct {
	// Superseded ends when the definition has changed or gone.
	Superseded context.Context
	// Successor, called after that, returns what serves the same objects at the same version now.
	// If nothing does, it returns nil and the last revision that watches are owed.
	Successor func() (next *Custom, last int64, err error)
}

// NewCustom readies resource for ServeCustom. Every request is sent the deprecation warning, if there is one.
func NewCustom(resource *catalog.Resource, deprecation string, succession *Succession) *Custom {
	return &Custom{endpoint{Resource: resource, converts: encode.Converts(resource), deprecation: func() string { return deprecation }, succession: succession}}
}

// ServeCustom serves a request that info routes to custom.
func (v *Verbs) ServeCustom(w http.ResponseWriter, r *http.Request, info *request.RequestInfo, custom *Custom) {
	if err := v.serveCustom(w, r, info, &custom.endpoint); err != nil {
		v.fail(w, r, err)
	}
}

func (v *Verbs) serveCustom(w http.ResponseWriter, r *http.Request, info *request.RequestInfo, e *endpoint) error {
	if text := e.deprecation(); text != "" {
		warning.AddWarning(r.Context(), "", text) // Refusals carry it too.
	}
	if info.Subresource != e.Subresource {
		return apierrors.NewNotFound(e.GroupVersionResource().GroupResource(), info.Name)
	}
	if !wellFormed(e.Resource, info) {
		return noRoute(http.StatusNotFound)
	}
	verbs := verbsAt(e.Resource, info)
	found := slices.IndexFunc(verbs, func(v verb) bool { return v.name == info.Verb })
	if found < 0 {
		return apierrors.NewMethodNotSupported(e.GroupVersionResource().GroupResource(), info.Verb)
	}
	c, err := v.newCall(w, r, e, info)
	if err != nil {
		return err
	}
	return verbs[found].serve(c)
}
