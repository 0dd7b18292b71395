package server

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
)

const (
	// routesLast is how long the addresses of the default routes are not looked up again.
	routesLast = 10 * time.Second
	// rangesTimeout keeps an allocator that hangs from holding up a renewal.
	rangesTimeout = time.Second
)

// learntNames are the server's addresses that no setting spells out.
type learntNames struct {
	atomic.Pointer[learnt]
}

type learnt struct {
	// local are this machine's, and services those that the kubernetes Service has or is to have.
	local, services []string
	localAt         time.Time
	// complete is false until the allocator has told its ranges.
	complete bool
}

func (n *learntNames) now() learnt {
	if known := n.Load(); known != nil {
		return *known
	}
	return learnt{}
}

func (n *learntNames) all() (addresses []string, complete bool) {
	known := n.now()
	return slices.Concat(known.services, known.local), known.complete
}

func (n *learntNames) serviceIPs() []string { return n.now().services }

// learn keeps what it knew of the ranges while the allocator is away.
func (n *learntNames) learn(ctx context.Context, h *host) {
	next := n.now()
	if time.Since(next.localAt) > routesLast {
		next.local, next.localAt = h.Port.Reached(), time.Now()
	}
	ctx, cancel := context.WithTimeout(ctx, rangesTimeout)
	defer cancel()
	if ranges, err := h.addresses.CIDRs(ctx); err == nil || errors.Is(err, pluginhost.ErrDisabled) {
		next.services, next.complete = nil, true
		for _, cidr := range ranges {
			next.services = append(next.services, cidr.Addr().Next().String())
		}
		// It keeps an earlier range's address if it can't move, or if another host has other ranges.
		if held := h.keeper.ServiceIP(); held.IsValid() {
			next.services = append(next.services, held.String())
		}
	}
	n.Store(&next)
}
