// Package kubeservice keeps the objects that tell Pods where the API is: the kubernetes Service, its
// Endpoints and EndpointSlice, and the default ServiceCIDR. Without an allocator it does nothing.
package kubeservice

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/client-go/kubernetes"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// name is that of all four objects.
	name     = "kubernetes"
	portName = "https"

	interval = 10 * time.Second
	// timeout bounds how long a start or a stop waits for these objects.
	timeout = 5 * time.Second
)

// Network is the cluster's Service addresses.
type Network interface {
	// CIDRs has the primary first. It fails with pluginhost.ErrDisabled if there is no allocator.
	CIDRs(ctx context.Context) ([]netip.Prefix, error)
	// CheckFree returns an error unless a Service could be given that cluster IP now.
	CheckFree(ctx context.Context, ip netip.Addr) error
}

// Options configures a Keeper.
type Options struct {
	Client  kubernetes.Interface
	Network Network
	// Storage holds the hosts' leases, below StoragePrefix.
	Storage       storage.Store
	StoragePrefix string
	// Listener is the address at which this host is reached.
	Listener netip.AddrPort
	// NoEndpoints leaves the Endpoints and the EndpointSlice to someone else.
	NoEndpoints bool
	Logger      hclog.Logger
}

// Keeper holds the hooks and loops.
type Keeper struct {
	options Options
	// serviceIP is the cluster IP that the Service was last seen with.
	serviceIP atomic.Pointer[netip.Addr]

	// mu keeps a renewal from following the withdrawal.
	mu        sync.Mutex
	leased    netip.Addr
	withdrawn bool
}

// New returns a Keeper. It does no I/O.
func New(options Options) *Keeper { return &Keeper{options: options} }

// ServiceIP is not valid until the Service has been read.
func (k *Keeper) ServiceIP() netip.Addr { return *cmp.Or(k.serviceIP.Load(), &netip.Addr{}) }

// keepFunc makes an object if it is missing. With enforce it also corrects one that is there.
type keepFunc func(ctx context.Context, cidrs []netip.Prefix, enforce bool) error

// AddTasks adds the hooks and loops to the host's, of which namespacesHook makes the default namespace.
func (k *Keeper) AddTasks(declared tasks.Set, namespacesHook string) tasks.Set {
	add := func(hook, loop string, after []string, keep keepFunc) {
		pass := k.pass(keep)
		// The hook tries once and leaves the rest to the loop: a dead webhook must not keep the server unready.
		once := func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			if err := pass(ctx); err != nil {
				k.options.Logger.Debug("left to its loop", "hook", hook, "error", err)
			}
			return nil
		}
		declared.Hooks = append(declared.Hooks, tasks.Hook{Name: hook, GatesReadiness: true, After: after, Run: once})
		declared.Loops = append(declared.Loops, tasks.Loop{
			Name: loop, Interval: interval, After: []string{hook}, Run: pass,
		})
	}
	add("bootstrap-controller", "kubernetes-service", []string{namespacesHook}, k.keepService)
	add("start-kubernetes-service-cidr-controller", "kubernetes-service-cidr", nil, k.keepCIDR)
	if k.options.NoEndpoints {
		return declared
	}
	declared.Loops = append(declared.Loops, tasks.Loop{
		Name: "kubernetes-endpoints", Interval: interval, After: []string{namespacesHook}, Run: k.pass(k.keepEndpoints),
	})
	return declared
}

// pass enforces this host's settings once after each change of them, so that hosts which disagree
// do not undo each other's work for ever.
func (k *Keeper) pass(keep keepFunc) func(context.Context) error {
	var enforced []netip.Prefix
	return func(ctx context.Context) error {
		cidrs, err := k.options.Network.CIDRs(ctx)
		if errors.Is(err, pluginhost.ErrDisabled) {
			return nil
		}
		if err == nil {
			err = keep(ctx, cidrs, !slices.Equal(cidrs, enforced))
		}
		if err == nil {
			enforced = cidrs
		}
		return err
	}
}
