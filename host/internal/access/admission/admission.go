// Package admission runs kube-apiserver's admission plugins.
package admission

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/dynamic"
	clientinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
)

// Options holds what the plugins read.
type Options struct {
	Config     *Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	Informers  clientinformers.SharedInformerFactory
	Authorizer authorizer.Authorizer
	// ServerID tells this host from others in the plugins' metrics.
	ServerID string
}

// Chain is the plugins, in order. Several of them read their caches without asking whether those
// are filled, so until Start has finished the chain holds every write, within its deadline.
type Chain struct {
	options Options
	// ready is closed once plugins is set.
	ready        chan struct{}
	plugins      plugins
	restrictions restrictions
}

type plugins interface {
	admission.MutationInterface
	admission.ValidationInterface
}

// New returns a chain that holds writes until Start.
func New(options Options) *Chain {
	return &Chain{options: options, ready: make(chan struct{})}
}

// Start builds the plugins and runs every informer of the factory, other users' too, until ctx
// ends. It returns when all have synced. Call it once, when the API can serve reads.
func (c *Chain) Start(ctx context.Context) error {
	// A policy plugin that is built before its caches are filled polls for them, 100 ms at a time.
	watched, err := watchRestrictions(c.options.Informers)
	if err != nil {
		return err
	}
	if err := informers.Sync(ctx, c.options.Informers); err != nil {
		return err
	}
	built, err := newBuilder(ctx, c.options).chain()
	if err != nil {
		return err
	}
	if err := informers.Sync(ctx, c.options.Informers); err != nil {
		return err
	}
	c.plugins, c.restrictions = built, watched
	close(c.ready)
	return nil
}

// Check is the informer-sync health check.
func (c *Chain) Check(context.Context) error {
	select {
	case <-c.ready:
		return nil
	default:
		return errors.New("the informers have not synced yet")
	}
}

// Handles implements admission.Interface. Each plugin picks its own operations.
func (c *Chain) Handles(admission.Operation) bool { return true }

// Admit implements admission.MutationInterface.
func (c *Chain) Admit(ctx context.Context, request admission.Attributes, objects admission.ObjectInterfaces) error {
	if err := c.await(ctx); err != nil {
		return err
	}
	return c.plugins.Admit(ctx, request, objects)
}

// Validate implements admission.ValidationInterface.
func (c *Chain) Validate(ctx context.Context, request admission.Attributes, objects admission.ObjectInterfaces) error {
	if err := c.await(ctx); err != nil {
		return err
	}
	if err := c.restrictions.check(request); err != nil {
		return err
	}
	return c.plugins.Validate(ctx, request, objects)
}

func (c *Chain) await(ctx context.Context) error {
	select {
	case <-c.ready:
		return nil
	default:
	}
	select {
	case <-c.ready:
		return nil
	case <-ctx.Done():
		return apierrors.NewServiceUnavailable("the server is starting: admission is not ready yet")
	}
}
