// Package service settles a Service's addresses before its strategy sees it: which IP families it
// has, which cluster IPs and node ports it keeps, and which it takes from or gives back to the allocator.
package service

import (
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

// Options says how to reach the allocator plugin. The zero value is a server without one.
type Options struct {
	Allocator allocator.Allocator
	Plugin    *pluginhost.Handle
	Logger    hclog.Logger
}

// Addresses gives Services their cluster IPs and node ports.
type Addresses struct {
	options Options
	known   atomic.Pointer[network]
}

// NewAddresses does no I/O. Until an allocator has said otherwise, the cluster's one family is IPv4.
func NewAddresses(options Options) *Addresses {
	if options.Plugin == nil {
		options.Plugin = new(pluginhost.Handle)
	}
	a := &Addresses{options: options}
	a.known.Store(&network{families: []core.IPFamily{core.IPv4Protocol}})
	return a
}

// OnRead fills in what a Service lacks if it was stored before dual stack existed.
func (a *Addresses) OnRead(object runtime.Object) {
	a.known.Load().complete(&object.(*core.Service).Spec)
}

func (n *network) complete(spec *core.ServiceSpec) {
	listClusterIP(spec)
	if spec.Type == core.ServiceTypeExternalName {
		spec.InternalTrafficPolicy = nil
		return
	}
	if len(spec.IPFamilies) > 0 {
		return
	}
	switch primary := n.families[0]; {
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

// settle fills in everything that needs no allocator. old is nil for a create.
func (n *network) settle(service, old *core.Service) error {
	if old == nil {
		listClusterIP(&service.Spec)
	} else {
		n.complete(&old.Spec)
		keepAllocated(service, old)
		followClusterIP(&service.Spec, &old.Spec)
	}
	if problems := n.chooseFamilies(service, old); len(problems) > 0 {
		return apierrors.NewInvalid(core.Kind("Service"), service.Name, problems)
	}
	return nil
}

func headless(spec *core.ServiceSpec) bool { return spec.ClusterIP == core.ClusterIPNone }

// unmanaged Services get neither an address nor endpoints from the cluster, so its families don't bind them.
func unmanaged(spec *core.ServiceSpec) bool { return headless(spec) && len(spec.Selector) == 0 }
