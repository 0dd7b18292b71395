package service

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/presence"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

// network is the ranges of one process of the allocator.
type network struct {
	process int
	// replacements is the count from before the question was put.
	replacements int64
	// families and cidrs have the primary first.
	families []core.IPFamily
	cidrs    []netip.Prefix
	ports    utilnet.PortRange
}

// Replacing says that the allocator's process may be replaced, until done is called. Calls must not
// overlap. Meanwhile the process that answers need not be the one in charge, since calls stay with
// the old one until it drains, so no answer is relied on twice.
func (a *Addresses) Replacing() (done func()) {
	a.replacements.Add(1)
	return func() { a.replacements.Add(1) }
}

// current asks each process of the allocator once, and never waits for one that is down.
func (a *Addresses) current(ctx context.Context) (*network, error) {
	known := a.known.Load()
	if !a.options.Presence.Enabled() {
		return known, nil
	}
	process, replacements := a.options.Process(), a.replacements.Load()
	same := process == known.process && replacements == known.replacements && replacements%2 == 0
	if known.cidrs != nil && (process == 0 || same) {
		return known, nil
	}
	return a.learn(ctx)
}

func (a *Addresses) learn(ctx context.Context) (*network, error) {
	ctx, cancel := a.options.Presence.Bind(ctx)
	defer cancel()
	learnt := &network{process: a.options.Process(), replacements: a.replacements.Load()}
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
			learnt.families, learnt.cidrs = append(learnt.families, familyOf(cidr.Addr().String())), append(learnt.cidrs, cidr)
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

// CIDRs returns the ranges of cluster IPs, the primary first. It fails with presence.ErrDisabled if there is no allocator.
func (a *Addresses) CIDRs(ctx context.Context) ([]netip.Prefix, error) {
	n, err := a.current(ctx)
	switch {
	case !a.options.Presence.Enabled():
		return nil, presence.ErrDisabled
	case err != nil:
		return nil, unavailable(err)
	case n.cidrs == nil:
		return nil, presence.ErrDisabled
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
