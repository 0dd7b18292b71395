// Package crd serves custom resources, and keeps the status of their definitions.
//
// One storage watch keeps an index of all definitions, so the index is always the store as of some
// revision. That is what lets several hosts share a store with no leader and no waiting period:
// each decides from its index, and each decision commits only on the revision that it was made
// from. A request that the index can't place asks storage before it is told 404.
package crd

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/conversion"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/util/webhook"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// Delegate is the name under which the settings and the directory know custom resources.
const Delegate = "custom-resources"

const (
	// settleTimeout bounds how long a request waits for a definition to be established.
	settleTimeout = 5 * time.Second
	// Work that fails is tried again after a pause that doubles between these two.
	firstRetry, lastRetry = 20 * time.Millisecond, 10 * time.Second
)

// Options is what the service needs from the server.
type Options struct {
	// Builtin holds the CustomResourceDefinition kind.
	Builtin   *catalog.Catalog
	Store     *store.Store
	Directory *groupversions.Directory
	// Services finds the conversion webhooks that name a Service.
	Services webhook.ServiceResolver
	Logger   hclog.Logger
}

// Service is the index of definitions, and all that follows from it.
type Service struct {
	options Options
	// status is the definitions' status subresource, and collection is where they are stored.
	status     *catalog.Resource
	collection *store.Collection
	converters func() (*conversion.CRConverterFactory, error)
	synced     chan struct{}
	workers    sync.WaitGroup

	mu       sync.RWMutex
	revision int64
	byName   map[string]*definition
	groups   map[string]*group
	// changed is closed and replaced whenever the index moves.
	changed chan struct{}
}

// New returns a service that answers 503 until Run has read the definitions.
func New(options Options) *Service {
	definitions := apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")
	status := options.Builtin.Find(definitions, "status")
	return &Service{
		options: options, status: status, collection: status.Stored.Collection(),
		converters: sync.OnceValues(func() (*conversion.CRConverterFactory, error) {
			// Webhooks are called with no credentials, so naming one never borrows the host's identity.
			unchanged := func(r webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver { return r }
			return conversion.NewCRConverterFactory(options.Services, unchanged)
		}),
		synced: make(chan struct{}), changed: make(chan struct{}),
		byName: map[string]*definition{}, groups: map[string]*group{},
	}
}

// Run follows the definitions until ctx ends.
func (s *Service) Run(ctx context.Context) {
	s.keepTrying(ctx, "following the definitions", func() error { return s.follow(ctx) })
	s.workers.Wait()
}

// WaitSynced returns once every definition that existed at the start is served and published.
func (s *Service) WaitSynced(ctx context.Context) error {
	select {
	case <-s.synced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Written holds a definition's writer until this host serves what was written. The write has
// succeeded either way, so it gives up quietly.
func (s *Service) Written(ctx context.Context, written *apiextensions.CustomResourceDefinition) {
	timeout := settleTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	revision := revisionOf(written)
	_ = s.await(ctx, func() bool { return s.revision >= revision && s.settled(written.Name) })
}

// await returns when holds does, which runs under the read lock.
func (s *Service) await(ctx context.Context, holds func() bool) error {
	for {
		s.mu.RLock()
		done, changed := holds(), s.changed
		s.mu.RUnlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// indexed may be a moment behind storage. It is nil for an unknown name.
func (s *Service) indexed(name string) *definition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName[name]
}

// current is as indexed, but no older than the call, and fails for one that is unreadable.
func (s *Service) current(ctx context.Context, name string) (*definition, error) {
	item, err := s.collection.Get(ctx, "", name, "")
	if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
		return nil, nil
	}
	if err == nil {
		err = s.await(ctx, func() bool { return s.revision >= item.Revision })
	}
	d := s.indexed(name)
	if err == nil && d != nil {
		err = d.unreadable
	}
	return d, err
}

// keepTrying repeats work until it succeeds or ctx ends.
func (s *Service) keepTrying(ctx context.Context, what string, work func() error) {
	pauses := retry.Backoff{First: firstRetry, Max: lastRetry}
	for ctx.Err() == nil {
		began := time.Now()
		err := work()
		if err == nil || ctx.Err() != nil {
			return
		}
		if time.Since(began) > lastRetry {
			pauses.Reset()
		}
		pause := pauses.Next()
		s.options.Logger.Warn(what+" failed", "error", err, "retry_in", pause)
		retry.Sleep(ctx, pause)
	}
}
