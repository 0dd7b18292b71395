package crd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd/custom"
)

// generation is what serves one spec of a definition under one set of accepted names.
type generation struct {
	// id is the same on every host, and across restarts.
	id   string
	load func() (*apiextensions.CustomResourceDefinition, error)
	// endpoints is built by the first request.
	endpoints func() (map[endpointKey]*verbs.Custom, error)

	superseded context.Context
	end        context.CancelFunc
	// last is the revision that superseded it, and next is what that left, if anything. The service's
	// lock guards both.
	last int64
	next *definition
}

type endpointKey struct{ version, subresource string }

func (g *generation) supersede(revision int64, next *definition) {
	g.last, g.next = revision, next
	g.end()
}

func (s *Service) newGeneration(d *definition, load func() (*apiextensions.CustomResourceDefinition, error)) *generation {
	g := &generation{id: fmt.Sprint(d.UID, d.Generation, d.Status.AcceptedNames), load: load}
	g.superseded, g.end = context.WithCancel(context.Background())
	g.endpoints = sync.OnceValues(func() (map[endpointKey]*verbs.Custom, error) {
		converters, err := s.converters()
		if err != nil {
			return nil, err
		}
		resources, err := custom.Build(custom.Options{Load: load, Store: s.options.Store, Converters: converters, Creating: s.creating(d)})
		if err != nil {
			return nil, apierrors.NewInternalError(fmt.Errorf("the definition %s can't be served: %w", d.Name, err))
		}
		endpoints := map[endpointKey]*verbs.Custom{}
		for _, served := range resources {
			key := endpointKey{served.GroupVersion.Version, served.Subresource}
			endpoints[key] = verbs.NewCustom(served.Resource, served.Warning, &verbs.Succession{
				Superseded: g.superseded,
				Successor:  func() (*verbs.Custom, int64, error) { return s.successor(d, key) },
			})
		}
		return endpoints, nil
	})
	return g
}

func (s *Service) successor(old *definition, key endpointKey) (*verbs.Custom, int64, error) {
	d := s.indexed(old.Name)
	if _, served := d.serves(key.version); !served || d.UID != old.UID {
		return nil, s.servedUntil(old, key.version), nil
	}
	endpoints, err := d.generation.endpoints()
	return endpoints[key], 0, err
}

// servedUntil returns the revision at which a version's serving ended, which may be several edits after old.
func (s *Service) servedUntil(old *definition, version string) int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for g := old.generation; ; g = g.next.generation {
		if _, served := g.next.serves(version); !served || g.next.UID != old.UID || g.next.generation.last == 0 {
			return g.last
		}
	}
}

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
		return nil, notYet()
	}
	if !info.IsResourceRequest {
		return nil, s.incomplete(group)
	}
	d, err := s.find(ctx, info)
	v, served := d.serves(info.APIVersion)
	if err != nil || !served || d.Spec.Group != info.APIGroup {
		return nil, err
	}
	if inNamespace := info.Namespace != ""; inNamespace != d.namespaced() && (inNamespace || info.Verb != "list" && info.Verb != "watch") {
		return nil, nil
	}
	endpoints, err := d.generation.endpoints()
	// A subresource that does not exist is refused by its parent.
	return cmp.Or(endpoints[endpointKey{v.name, info.Subresource}], endpoints[endpointKey{version: v.name}]), err
}

// find trusts the index when that can serve the request. Otherwise the definition may have been
// written a moment ago, through another host too.
func (s *Service) find(ctx context.Context, info *request.RequestInfo) (*definition, error) {
	name := info.Resource + "." + info.APIGroup
	d := s.indexed(name)
	if v, served := d.serves(info.APIVersion); served && v.has(info.Subresource) && !d.terminating() && d.unreadable == nil {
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
		err = notYet()
	}
	return d, err
}

// notYet takes the place of a 404 that may be false, on which a garbage collector would delete.
func notYet() error {
	return tryAgain("the request has been made before all known HTTP paths have been installed, please try again")
}

func tryAgain(message string) error {
	err := apierrors.NewServiceUnavailable(message)
	err.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	return err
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
