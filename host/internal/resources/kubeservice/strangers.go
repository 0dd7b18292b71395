package kubeservice

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// keyringAnnotation marks the lease of a host that also keeps a record for the keyring.
	keyringAnnotation = "bulkhead.io/has-host-record"
	// rollCallAnnotation, on the EndpointSlice, is new for each roll call.
	rollCallAnnotation = "bulkhead.io/roll-call"
	// rollCallTime outlasts two passes of every server that keeps the EndpointSlice.
	rollCallTime = 2*interval + timeout

	// kube-apiserver renews the Lease with this label every 10 s, and leaves it for an hour when it stops.
	identitySelector = "apiserver.kubernetes.io/identity=kube-apiserver"
	identityFresh    = 40 * time.Second
)

// Traces describes the live servers that show by their leases that they keep no host record.
func (k *Keeper) Traces(ctx context.Context) (servers []string, _ error) {
	leases := storage.RangeRequest{Span: storage.Prefix(k.leasePrefix())}
	err := k.options.Storage.Range(ctx, leases, func(page storage.Page) error {
		for _, item := range page.Items {
			var lease corev1.Endpoints //nolint:staticcheck // kube-apiserver's format
			if runtime.DecodeInto(leaseCodec, item.Value, &lease) != nil ||
				!metav1.HasAnnotation(lease.ObjectMeta, keyringAnnotation) {
				address := strings.TrimPrefix(item.Key, k.leasePrefix())
				servers = append(servers, fmt.Sprintf("kube-apiserver or a host of an earlier release, at %q", address))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	identities, err := k.options.Client.CoordinationV1().Leases(metav1.NamespaceSystem).
		List(ctx, metav1.ListOptions{LabelSelector: identitySelector})
	if apierrors.IsNotFound(err) {
		identities, err = &coordinationv1.LeaseList{}, nil // The group is turned off.
	}
	if err != nil {
		return nil, err
	}
	for _, lease := range identities.Items {
		if renewed := lease.Spec.RenewTime; renewed != nil && time.Since(renewed.Time) < identityFresh {
			servers = append(servers, fmt.Sprintf("kube-apiserver, on %q", lease.Labels[corev1.LabelHostname]))
		}
	}
	return servers, nil
}

// RollCall finds the servers that leave no trace, as an idle one on loopback does not.
//
// It puts a harmless deviation in the EndpointSlice, which hosts that know roll calls keep, and every
// other server corrects at its next pass. Hosts that call at once share one call.
func (k *Keeper) RollCall(ctx context.Context) (answered bool, _ error) {
	if _, err := k.options.Network.CIDRs(ctx); k.options.NoEndpoints || errors.Is(err, pluginhost.ErrDisabled) {
		return false, nil // With these settings no server keeps the slice.
	}
	objects := k.options.Client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault)
	var call string
	var began time.Time
	for {
		asked := time.Now()
		slice, err := objects.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			switch current := slice.Annotations[rollCallAnnotation]; {
			case current == "" || call == "" && !deviates(slice):
				metav1.SetMetaDataAnnotation(&slice.ObjectMeta, rollCallAnnotation, rand.Text())
				deviate(slice)
				if slice, err = objects.Update(ctx, slice, metav1.UpdateOptions{}); err == nil {
					call, began = slice.Annotations[rollCallAnnotation], time.Now()
				}
			case !deviates(slice):
				return true, nil
			case current != call:
				call, began = current, time.Now()
			case asked.Sub(began) >= rollCallTime:
				delete(slice.Annotations, rollCallAnnotation) // The next pass takes the deviation out.
				if _, err = objects.Update(ctx, slice, metav1.UpdateOptions{}); err == nil {
					return false, nil
				}
			}
		}
		if err != nil && !apierrors.IsConflict(err) {
			return false, err // If the store was away, others could not answer either.
		}
		if !retry.Sleep(ctx, time.Second) {
			return false, ctx.Err()
		}
	}
}

// deviate says what a client would assume anyway, or else names a port of no endpoint.
func deviate(slice *discoveryv1.EndpointSlice) {
	if len(slice.Endpoints) > 0 {
		slice.Endpoints[0].Conditions.Terminating = new(false)
		return
	}
	slice.Ports = []discoveryv1.EndpointPort{
		{Name: new(portName), Port: new(int32(443)), Protocol: new(corev1.ProtocolTCP)},
	}
}

func deviates(slice *discoveryv1.EndpointSlice) bool {
	if len(slice.Endpoints) > 0 {
		return slice.Endpoints[0].Conditions.Terminating != nil
	}
	return len(slice.Ports) > 0
}
