// Package registry gives a stored kind its life cycle: create, update and delete, with the kind's
// imported strategies, finalizers and grace periods, on top of the store's one write loop.
package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// Rules is what tells one stored kind from another. Strategies must be given as they are, never
// wrapped: the imported Before* functions look for optional interfaces on them. What selectors see
// is store.Kind's Attrs.
type Rules struct {
	New     func() runtime.Object
	NewList func() runtime.Object

	Create rest.RESTCreateStrategy
	Update rest.RESTUpdateStrategy
	Delete rest.RESTDeleteStrategy

	// ReturnsDeleted makes DELETE answer with the object rather than a Status.
	ReturnsDeleted bool
	// Removable, if set, can keep an object whose metadata finalizers are all gone.
	Removable func(runtime.Object) bool
	// Claim, if set, takes part in every create, update and removal. An update through a subresource
	// makes no claim, since its strategy throws away the fields that a claim is about.
	Claim ClaimFunc
	// Purpose, if set, is asked about every create and update.
	Purpose PurposeFunc
}

// ClaimFunc takes what an object needs from outside storage, before the strategy sees it, and may
// fill it in on next. previous is nil for a create and next is nil for a removal. It runs once for
// each try of the write loop, and the claim of every try is settled exactly once.
type ClaimFunc func(ctx context.Context, next, previous runtime.Object, dryRun bool) (store.Claim, error)

// Objects serves one stored kind. Objects are in hub form, and the namespace comes from the context.
type Objects struct {
	Rules
	collection *store.Collection
	// subresource views never create, whatever the request asks.
	subresource bool
}

// New returns the kind's life cycle over collection.
func New(collection *store.Collection, rules Rules) *Objects {
	return &Objects{Rules: rules, collection: collection}
}

// Subresource returns a view of the same objects that updates them with another strategy.
func (o *Objects) Subresource(update rest.RESTUpdateStrategy) *Objects {
	view := *o
	view.Rules.Update = update
	view.subresource = true
	return &view
}

// Collection returns the store underneath, for writes that skip the strategy.
func (o *Objects) Collection() *store.Collection { return o.collection }

// New returns an empty object.
func (o *Objects) New() runtime.Object { return o.Rules.New() }

// NewList returns an empty list.
func (o *Objects) NewList() runtime.Object { return o.Rules.NewList() }

func target(ctx context.Context, name string, dryRun []string) store.Target {
	return store.Target{Namespace: request.NamespaceValue(ctx), Name: name, DryRun: len(dryRun) > 0}
}

func (o *Objects) claim(ctx context.Context, next, previous runtime.Object, dryRun bool) (store.Claim, error) {
	if o.Claim == nil || o.subresource && next != nil {
		return store.Claim{}, nil
	}
	return o.Claim(ctx, next, previous, dryRun)
}

// removal is the change that takes current out of storage.
func (o *Objects) removal(ctx context.Context, current runtime.Object, dryRun bool) (store.Change, error) {
	claim, err := o.claim(ctx, nil, current, dryRun)
	return store.Change{Remove: true, Claim: claim}, err
}

func (o *Objects) removable(object runtime.Object) bool {
	return o.Removable == nil || o.Removable(object)
}
