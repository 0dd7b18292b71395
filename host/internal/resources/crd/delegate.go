package crd

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs"
)

// Handler serves the requests for custom resources, and passes all others to next.
func (s *Service) Handler(serve *verbs.Verbs, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		endpoint, err := s.route(r.Context(), info)
		switch {
		case err != nil:
			respond.Error(w, r, err)
		case endpoint == nil:
			next.ServeHTTP(w, r)
		default:
			serve.ServeCustom(w, r, info, endpoint)
		}
	})
}

// route returns nil for a path that is not a custom resource's.
func (s *Service) route(ctx context.Context, info *request.RequestInfo) (*verbs.Custom, error) {
	// The group of every definition has a dot.
	below, found := strings.CutPrefix(info.Path, "/apis/")
	group, _, _ := strings.Cut(below, "/")
	if !found || !strings.Contains(group, ".") {
		return nil, nil
	}
	if !s.isSynced() {
		return nil, respond.TooEarly()
	}
	if !info.IsResourceRequest {
		return nil, s.incomplete(group)
	}
	d, err := s.find(ctx, info)
	v, served := d.serves(info.APIVersion)
	if err != nil || !served || d.Spec.Group != info.APIGroup {
		return nil, err
	}
	inNamespace := info.Namespace != ""
	if inNamespace != d.namespaced() && (inNamespace || info.Verb != "list" && info.Verb != "watch") {
		return nil, nil
	}
	endpoints, err := d.serving.endpoints()
	// A subresource that does not exist is refused by its parent.
	return cmp.Or(endpoints[endpointKey{v.name, info.Subresource}], endpoints[endpointKey{version: v.name}]), err
}

// find trusts the index when that can serve the request. Otherwise the definition may have been
// written a moment ago, through another host too.
func (s *Service) find(ctx context.Context, info *request.RequestInfo) (*definition, error) {
	name := info.Resource + "." + info.APIGroup
	d := s.indexed(name)
	v, served := d.serves(info.APIVersion)
	if served && v.has(info.Subresource) && !d.terminating() && d.unreadable == nil {
		return d, nil
	}
	if d, err := s.current(ctx, name); d == nil || err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	err := s.await(bounded, func() bool {
		d = s.byName[name]
		_, served := d.serves(info.APIVersion)
		return served || s.settled(name)
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = respond.TooEarly()
	}
	return d, err
}

// Serves reports whether a custom resource is served. With no version, any will do.
func (s *Service) Serves(resource schema.GroupVersionResource, subresource string) bool {
	d := s.indexed(resource.Resource + "." + resource.Group)
	if d == nil || d.Spec.Group != resource.Group {
		return false
	}
	v, served := d.serves(resource.Version)
	return resource.Version == "" || served && v.has(subresource)
}
