package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// releaseTimeout is how long a finished write waits to give values back before it leaves them to repair.
const releaseTimeout = 10 * time.Second

// Claim is the Service's registry.ClaimFunc, and the host's half of the fence that package allocator
// describes. A try that takes or drops values gets one epoch before it commits. That epoch guards
// the commit and the one release that follows it: of what was dropped if it committed, of what was
// taken if it did not, and of nothing if nobody knows. A try that keeps its values makes no call.
func (a *Addresses) Claim(ctx context.Context, next, previous runtime.Object, dryRun bool) (store.Claim, error) {
	service, _ := next.(*core.Service)
	old, _ := previous.(*core.Service)
	var grant allocator.Grant
	var err error
	if service != nil {
		if grant, err = a.provide(ctx, service, old, dryRun); err != nil {
			return store.Claim{}, err
		}
	}
	dropped := droppedBy(service, old)
	if dryRun || len(grant.Values)+len(dropped) == 0 {
		return store.Claim{}, nil
	}
	if len(grant.Values) == 0 {
		switch grant.Fence, err = a.fence(ctx); {
		case !a.options.Plugin.Enabled():
			return store.Claim{}, nil // The next allocator's repair collects them.
		case err != nil:
			return store.Claim{}, unavailable(err)
		}
	}
	return store.Claim{Guard: grant.Fence, Settle: func(ctx context.Context, fate store.Fate) {
		switch fate {
		case store.Committed:
			a.release(ctx, grant.Fence.Revision, dropped)
		case store.NotCommitted:
			a.release(ctx, grant.Fence.Revision, grant.Values)
		case store.Unknown:
		}
	}}, nil
}

// provide fills in all of the Service's addresses, and returns those that it had to take.
func (a *Addresses) provide(ctx context.Context, service, old *core.Service, dryRun bool) (allocator.Grant, error) {
	n, err := a.current(ctx)
	if err != nil {
		return allocator.Grant{}, unavailable(err)
	}
	if err := n.settle(service, old); err != nil {
		return allocator.Grant{}, err
	}
	if old != nil && hasNodePorts(&service.Spec) {
		if err := checkRepeatedPorts(service.Spec.Ports); err != nil {
			return allocator.Grant{}, err
		}
	}
	needs := needsOf(service, old)
	switch {
	case len(needs) == 0:
		return allocator.Grant{}, nil
	case !a.options.Plugin.Enabled():
		return allocator.Grant{}, apierrors.NewServiceUnavailable(fmt.Sprintf(
			"Service %q needs %s, and the allocator plugin is not enabled; "+
				"headless and ExternalName Services work without it", service.Name, needs[0].purpose))
	case dryRun:
		return allocator.Grant{}, a.rehearse(ctx, n, service, needs)
	}
	grant, err := a.allocate(ctx, requestFor(needs, false))
	if err != nil {
		return allocator.Grant{}, n.explain(err, service, needs)
	}
	for i, need := range needs {
		need.fill(&service.Spec, grant.Values[i].Text)
	}
	return grant, nil
}

func requestFor(needs []need, dryRun bool) allocator.Request {
	request := allocator.Request{DryRun: dryRun}
	for _, need := range needs {
		request.Values = append(request.Values, need.Value)
	}
	return request
}

// allocate outlasts a client that hangs up, which would otherwise leak what was being taken.
func (a *Addresses) allocate(ctx context.Context, request allocator.Request) (allocator.Grant, error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
	}
	ctx, cancel := a.options.Plugin.Bind(ctx)
	defer cancel()
	grant, err := a.options.Allocator.Allocate(ctx, request)
	if err == nil && grant.Fence.Key == "" && !request.DryRun {
		return allocator.Grant{}, errors.New("it granted values with no fence")
	}
	return grant, err
}

func (a *Addresses) fence(ctx context.Context) (storage.Guard, error) {
	ctx, cancel := a.options.Plugin.Bind(ctx)
	defer cancel()
	if ctx.Err() != nil {
		return storage.Guard{}, context.Cause(ctx)
	}
	return a.options.Allocator.Fence(ctx)
}

func (a *Addresses) release(ctx context.Context, epoch int64, values []allocator.Value) {
	if len(values) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	ctx, unbind := a.options.Plugin.Bind(ctx)
	defer unbind()
	if err := a.options.Allocator.Release(ctx, epoch, values); err != nil {
		a.options.Logger.Warn("could not give back a Service's addresses; repair will collect them",
			"values", values, "error", err)
	}
}
