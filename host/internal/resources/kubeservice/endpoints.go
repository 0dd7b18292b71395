package kubeservice

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

func (k *Keeper) keepEndpoints(ctx context.Context, cidrs []netip.Prefix, _ bool) error {
	ipv6 := cidrs[0].Addr().Is6()
	if err := k.renew(ctx, k.advertised(ipv6)); err != nil {
		return err
	}
	return k.publish(ctx, ipv6)
}

// publish copies the leases into both objects. Each is read before the leases are, so that an older
// list can't overwrite a newer one.
func (k *Keeper) publish(ctx context.Context, ipv6 bool) error {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultRetry, raced, func() error {
		if err := k.publishEndpoints(ctx, ipv6); err != nil {
			return err
		}
		return k.publishSlice(ctx, ipv6)
	})
}

//nolint:staticcheck // Clients still read Endpoints.
func subsets(ips []string, port int32) []corev1.EndpointSubset {
	if len(ips) == 0 {
		return nil
	}
	subset := corev1.EndpointSubset{
		Ports: []corev1.EndpointPort{{Name: portName, Port: port, Protocol: corev1.ProtocolTCP}},
	}
	for _, ip := range ips {
		subset.Addresses = append(subset.Addresses, corev1.EndpointAddress{IP: ip})
	}
	return []corev1.EndpointSubset{subset}
}

//nolint:staticcheck // Clients still read Endpoints.
func (k *Keeper) publishEndpoints(ctx context.Context, ipv6 bool) error {
	objects := k.options.Client.CoreV1().Endpoints(metav1.NamespaceDefault)
	have, err := objects.Get(ctx, name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		have = &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: name}}
	} else if err != nil {
		return err
	}
	ips, port, err := k.live(ctx, ipv6)
	if err != nil {
		return err
	}
	want := have.DeepCopy()
	want.Subsets = subsets(ips, port)
	metav1.SetMetaDataLabel(&want.ObjectMeta, discoveryv1.LabelSkipMirror, "true")
	if missing {
		_, err = objects.Create(ctx, want, metav1.CreateOptions{})
	} else if !equality.Semantic.DeepEqual(have, want) {
		_, err = objects.Update(ctx, want, metav1.UpdateOptions{})
	}
	return err
}

func (k *Keeper) publishSlice(ctx context.Context, ipv6 bool) error {
	objects := k.options.Client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault)
	family := discoveryv1.AddressTypeIPv4
	if ipv6 {
		family = discoveryv1.AddressTypeIPv6
	}
	have, err := objects.Get(ctx, name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if err == nil && have.AddressType != family {
		// The type can't be changed.
		missing, err = true, objects.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(have.UID)))
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if missing {
		have = &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: name}, AddressType: family}
	}
	ips, port, err := k.live(ctx, ipv6)
	if err != nil {
		return err
	}
	want := have.DeepCopy()
	want.Endpoints, want.Ports = nil, nil
	for _, ip := range ips {
		want.Endpoints = append(want.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{ip}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
		})
	}
	if len(ips) > 0 {
		want.Ports = []discoveryv1.EndpointPort{{Name: new(portName), Port: &port, Protocol: new(corev1.ProtocolTCP)}}
	}
	if metav1.HasAnnotation(have.ObjectMeta, rollCallAnnotation) && deviates(have) {
		deviate(want)
	}
	metav1.SetMetaDataLabel(&want.ObjectMeta, discoveryv1.LabelServiceName, name)
	if missing {
		_, err = objects.Create(ctx, want, metav1.CreateOptions{})
	} else if !equality.Semantic.DeepEqual(have, want) {
		_, err = objects.Update(ctx, want, metav1.UpdateOptions{})
	}
	return err
}
