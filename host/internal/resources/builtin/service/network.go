package service

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

// network is the ranges of one process of the allocator.
type network struct {
	// epoch is the plugin's, from before the question was put.
	epoch int64
	// families and cidrs have the primary first.
	families []core.IPFamily
	cidrs    []netip.Prefix
	ports    utilnet.PortRange
}

// current asks each process of the allocator once, and never waits for one that is down.
func (a *Addresses) current(ctx context.Context) (*network, error) {
	known := a.known.Load()
	if !a.options.Plugin.Enabled() {
		return known, nil
	}
	epoch, running := a.options.Plugin.Epoch()
	if known.cidrs != nil && (!running || epoch == known.epoch) {
		return known, nil
	}
	return a.learn(ctx)
}

func (a *Addresses) learn(ctx context.Context) (*network, error) {
	ctx, cancel := a.options.Plugin.Bind(ctx)
	defer cancel()
	epoch, _ := a.options.Plugin.Epoch()
	learnt := &network{epoch: epoch}
	ranges, err := a.options.Allocator.Ranges(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range ranges {
		if r.Name == allocator.NodePort {
			err = learnt.ports.Set(r.Extent)
		} else {
			var cidr netip.Prefix
			cidr, err = netip.ParsePrefix(r.Extent)
			learnt.families = append(learnt.families, familyOf(cidr.Addr().String()))
			learnt.cidrs = append(learnt.cidrs, cidr)
		}
		if err != nil {
			return nil, fmt.Errorf("its %s range: %w", r.Name, err)
		}
	}
	if learnt.cidrs == nil {
		return nil, errors.New("it has no range of cluster IPs")
	}
	a.known.Store(learnt)
	return learnt, nil
}

// PrimaryFamily is the cluster's first IP family, as last learned.
func (a *Addresses) PrimaryFamily() core.IPFamily { return a.known.Load().families[0] }

// CIDRs returns the ranges of cluster IPs, the primary first.
// It fails with pluginhost.ErrDisabled if there is no allocator.
func (a *Addresses) CIDRs(ctx context.Context) ([]netip.Prefix, error) {
	n, err := a.current(ctx)
	switch {
	case !a.options.Plugin.Enabled():
		return nil, pluginhost.ErrDisabled
	case err != nil:
		return nil, unavailable(err)
	case n.cidrs == nil:
		return nil, pluginhost.ErrDisabled
	}
	return n.cidrs, nil
}

// CheckFree returns an error unless a Service could be given that cluster IP now.
func (a *Addresses) CheckFree(ctx context.Context, ip netip.Addr) error {
	_, err := a.allocate(ctx, allocator.Request{Values: []allocator.Value{addressValue(ip.String())}, DryRun: true})
	return err
}

func unavailable(cause error) error {
	return apierrors.NewServiceUnavailable("the allocator plugin failed, and nothing was written: " + cause.Error())
}
