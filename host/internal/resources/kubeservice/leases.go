package kubeservice

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// leaseTTL outlasts one missed renewal.
const leaseTTL = 25 * time.Second

// A lease is an Endpoints object under the host's IP address, as kube-apiserver's is.
var leaseCodec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

func (k *Keeper) leasePrefix() string {
	return strings.TrimSuffix(k.options.StoragePrefix, "/") + "/masterleases/"
}

// advertised is this host's address in the Service's family. It is not valid if there is none that
// Endpoints may hold. A listener on every interface has that of the default route.
func (k *Keeper) advertised(ipv6 bool) netip.Addr {
	ip := k.options.Listener.Addr().Unmap().WithZone("")
	if ip.IsUnspecified() {
		wildcard := net.IPv4zero
		if ipv6 {
			wildcard = net.IPv6unspecified
		}
		routed, _ := utilnet.ResolveBindAddress(wildcard) // With no default route there is nothing to advertise.
		ip, _ = netip.AddrFromSlice(routed)
	}
	if ip = ip.Unmap(); !ip.IsGlobalUnicast() || ip.Is6() != ipv6 {
		return netip.Addr{}
	}
	return ip
}

func (k *Keeper) renew(ctx context.Context, ip netip.Addr) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.withdrawn || !ip.IsValid() {
		return nil
	}
	//nolint:staticcheck // kube-apiserver's format
	lease := &corev1.Endpoints{Subsets: subsets([]string{ip.String()}, int32(k.options.Listener.Port()))}
	lease.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Endpoints"))
	lease.Annotations = map[string]string{keyringAnnotation: ""}
	value, err := runtime.Encode(leaseCodec, lease)
	if err != nil {
		return err
	}
	k.leased = ip
	// A stop waits for the lock.
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Pods must find the API of a full store too, since some of them remove finalizers.
	write := storage.Write{Key: k.leasePrefix() + ip.String(), Value: value, TTL: leaseTTL, UseReserve: true}
	return k.overwrite(ctx, write)
}

// overwrite applies a write whatever the key holds.
func (k *Keeper) overwrite(ctx context.Context, write storage.Write) error {
	current, _, err := k.options.Storage.Get(ctx, write.Key)
	for err == nil && (current.Revision != 0 || !write.Delete) {
		var outcome storage.Outcome
		write.IfRevision = current.Revision
		if outcome, err = k.options.Storage.Commit(ctx, write); outcome.Committed {
			break
		}
		current = outcome.Current
	}
	if err != nil {
		return fmt.Errorf("writing the lease %s: %w", write.Key, err)
	}
	return nil
}

// live returns the addresses of one family that have leases, in order, and the port of the last that names one.
func (k *Keeper) live(ctx context.Context, ipv6 bool) (ips []string, port int32, err error) {
	port = int32(k.options.Listener.Port())
	leases := storage.RangeRequest{Span: storage.Prefix(k.leasePrefix())}
	err = k.options.Storage.Range(ctx, leases, func(page storage.Page) error {
		for _, item := range page.Items {
			ip, err := netip.ParseAddr(strings.TrimPrefix(item.Key, k.leasePrefix()))
			if err != nil || ip.Is6() != ipv6 {
				continue
			}
			ips = append(ips, ip.String())
			var lease corev1.Endpoints //nolint:staticcheck // kube-apiserver's format
			if runtime.DecodeInto(leaseCodec, item.Value, &lease) == nil && len(lease.Subsets) > 0 &&
				len(lease.Subsets[0].Ports) > 0 {
				port = lease.Subsets[0].Ports[0].Port
			}
		}
		return nil
	})
	return ips, port, err
}

// Withdraw takes this host out of the Endpoints for good. If that fails, its lease runs out.
func (k *Keeper) Withdraw(ctx context.Context) {
	k.mu.Lock()
	k.withdrawn = true
	ip := k.leased
	k.mu.Unlock()
	if !ip.IsValid() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := k.overwrite(ctx, storage.Write{Key: k.leasePrefix() + ip.String(), Delete: true})
	if err = errors.Join(err, k.publish(ctx, ip.Is6())); err != nil {
		k.options.Logger.Warn("could not withdraw this host from the kubernetes Endpoints", "error", err)
	}
}
