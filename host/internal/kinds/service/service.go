// Package service settles a Service's addresses before its strategy sees it: which IP families it
// has, which cluster IPs and node ports it keeps, and which it still needs.
package service

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	serviceutil "k8s.io/kubernetes/pkg/api/service"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/store"
)

// Addresses holds the cluster's IP families, the primary first.
type Addresses struct{ families []core.IPFamily }

// NewAddresses takes one family or both. None means IPv4.
func NewAddresses(families []core.IPFamily) *Addresses {
	if len(families) == 0 {
		families = []core.IPFamily{core.IPv4Protocol}
	}
	return &Addresses{families}
}

// OnRead fills in what a Service lacks if it was stored before dual stack existed.
func (a *Addresses) OnRead(object runtime.Object) {
	spec := &object.(*core.Service).Spec
	listClusterIP(spec)
	if spec.Type == core.ServiceTypeExternalName {
		spec.InternalTrafficPolicy = nil
		return
	}
	if len(spec.IPFamilies) > 0 {
		return
	}
	switch primary := a.families[0]; {
	case unmanaged(spec):
		spec.IPFamilies = []core.IPFamily{primary, opposite(primary)}
	case headless(spec):
		spec.IPFamilies = []core.IPFamily{primary}
	default:
		for _, ip := range spec.ClusterIPs {
			spec.IPFamilies = append(spec.IPFamilies, familyOf(ip))
		}
	}
	switch len(spec.IPFamilies) {
	case 1:
		spec.IPFamilyPolicy = new(core.IPFamilyPolicySingleStack)
	case 2:
		spec.IPFamilyPolicy = new(core.IPFamilyPolicyRequireDualStack)
	}
}

// Claim is the Service's registry.ClaimFunc. It refuses a write that needs a value allocated.
func (a *Addresses) Claim(_ context.Context, next, previous runtime.Object, _ bool) (store.Claim, error) {
	if next == nil {
		return store.Claim{}, nil
	}
	service := next.(*core.Service)
	old, _ := previous.(*core.Service)
	if err := a.settle(service, old); err != nil {
		return store.Claim{}, err
	}
	if need := firstNeed(service, old); need != "" {
		return store.Claim{}, apierrors.NewServiceUnavailable(fmt.Sprintf(
			"Service %q needs %s, and the allocator plugin is not running; headless and ExternalName Services work without it", service.Name, need))
	}
	return store.Claim{}, nil
}

// settle fills in everything that needs no allocator. old is nil for a create.
func (a *Addresses) settle(service, old *core.Service) error {
	if old == nil {
		listClusterIP(&service.Spec)
	} else {
		a.OnRead(old)
		keepAllocated(service, old)
		followClusterIP(&service.Spec, &old.Spec)
	}
	if problems := a.chooseFamilies(service, old); len(problems) > 0 {
		return apierrors.NewInvalid(core.Kind("Service"), service.Name, problems)
	}
	return nil
}

// firstNeed names something that the settled service must be given and old does not hold, if there is any.
func firstNeed(service, old *core.Service) string {
	if old == nil {
		old = &core.Service{Spec: core.ServiceSpec{Type: core.ServiceTypeExternalName}}
	}
	spec := &service.Spec
	// An address that was held can't change, and validation says so: only further ones count.
	if spec.Type != core.ServiceTypeExternalName && !headless(spec) && !headless(&old.Spec) && len(spec.IPFamilies) > len(old.Spec.ClusterIPs) {
		return "a cluster IP"
	}
	if spec.Type == core.ServiceTypeNodePort || spec.Type == core.ServiceTypeLoadBalancer {
		needsOne := func(port core.ServicePort) bool {
			if port.NodePort == 0 {
				return assignsNodePorts(spec)
			}
			return !usesNodePort(&old.Spec, port.NodePort)
		}
		if slices.ContainsFunc(spec.Ports, needsOne) {
			return "a node port"
		}
	}
	if serviceutil.NeedsHealthCheck(service) && !serviceutil.NeedsHealthCheck(old) {
		return "a health check node port"
	}
	return ""
}

func headless(spec *core.ServiceSpec) bool { return spec.ClusterIP == core.ClusterIPNone }

// unmanaged Services get neither an address nor endpoints from the cluster, so its families don't bind them.
func unmanaged(spec *core.ServiceSpec) bool { return headless(spec) && len(spec.Selector) == 0 }
