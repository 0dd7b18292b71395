package crd

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd/custom"
)

// serving is what serves one spec of a definition under one set of accepted names.
type serving struct {
	// id is the same on every host, and across restarts, unless a rewind has given a generation a second spec.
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

func (s *serving) supersede(revision int64, next *definition) {
	s.last, s.next = revision, next
	s.end()
}

func (s *serving) hasSpec(spec apiextensions.CustomResourceDefinitionSpec) bool {
	served, err := s.load()
	return err == nil && equality.Semantic.DeepEqual(served.Spec, spec)
}

func (s *Service) newServing(d *definition, load func() (*apiextensions.CustomResourceDefinition, error)) *serving {
	made := &serving{id: fmt.Sprint(d.UID, d.Generation, d.Status.AcceptedNames), load: load}
	made.superseded, made.end = context.WithCancel(context.Background())
	made.endpoints = sync.OnceValues(func() (map[endpointKey]*verbs.Custom, error) {
		converters, err := s.converters()
		if err != nil {
			return nil, err
		}
		resources, err := custom.Build(custom.Options{
			Load: load, Store: s.options.Store, Converters: converters, Creating: s.creating(d),
		})
		if err != nil {
			return nil, apierrors.NewInternalError(fmt.Errorf("the definition %s can't be served: %w", d.Name, err))
		}
		endpoints := map[endpointKey]*verbs.Custom{}
		for _, served := range resources {
			key := endpointKey{served.GroupVersion.Version, served.Subresource}
			endpoints[key] = verbs.NewCustom(served.Resource, served.Warning, &verbs.Succession{
				Superseded: made.superseded,
				Successor:  func() (*verbs.Custom, int64, error) { return s.successor(d, key) },
			})
		}
		return endpoints, nil
	})
	return made
}

func (s *Service) successor(old *definition, key endpointKey) (*verbs.Custom, int64, error) {
	d := s.indexed(old.Name)
	if _, served := d.serves(key.version); !served || d.UID != old.UID {
		return nil, s.servedUntil(old, key.version), nil
	}
	endpoints, err := d.serving.endpoints()
	return endpoints[key], 0, err
}

// servedUntil returns the revision at which a version's serving ended, which may be several edits after old.
func (s *Service) servedUntil(old *definition, version string) int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for current := old.serving; ; current = current.next.serving {
		next := current.next
		if _, served := next.serves(version); !served || next.UID != old.UID || next.serving.last == 0 {
			return current.last
		}
	}
}
