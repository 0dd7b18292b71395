package connect

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/proxy"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/kubernetes/pkg/apis/core"
)

// Backends finds the pods behind Services. It reads what it needs for each request, which are too
// few to be worth caching every EndpointSlice.
type Backends struct {
	Services, Pods rest.Getter
	Slices         discoveryclient.EndpointSlicesGetter
	// Family is preferred where a Service has endpoints of both.
	Family func() core.IPFamily
}

// pick chooses one of the ready endpoints at random.
func (b Backends) pick(ctx context.Context, target string) (*url.URL, error) {
	scheme, service, port, valid := utilnet.SplitSchemeNamePort(target)
	if !valid {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("invalid service request %q", target))
	}
	port, err := b.portName(ctx, service, port)
	if err != nil {
		return nil, err
	}
	candidates, err := b.slicesOf(ctx, service)
	if err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	isOwnPod := func(endpoint *discoveryv1.Endpoint) bool { return b.isOwnPod(ctx, endpoint) }
	address, err := proxy.RandomEndpoint(service, candidates, port, corev1.IPFamily(b.Family()), isOwnPod)
	if err != nil {
		return nil, err
	}
	return &url.URL{Scheme: scheme, Host: address}, nil
}

// portName turns a port's number into its name, which is all that an EndpointSlice knows it by.
func (b Backends) portName(ctx context.Context, service, port string) (string, error) {
	number, err := strconv.ParseInt(port, 10, 64)
	if isName := err != nil; isName {
		return port, nil
	}
	object, err := b.Services.Get(ctx, service, &metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	for _, declared := range object.(*core.Service).Spec.Ports {
		if int64(declared.Port) == number {
			return declared.Name, nil
		}
	}
	return "", apierrors.NewServiceUnavailable(fmt.Sprintf("no service port %d found for service %q", number, service))
}

func (b Backends) slicesOf(ctx context.Context, service string) ([]*discoveryv1.EndpointSlice, error) {
	// The name comes from the path. One that is no label value has no slices, and must not be read as a selector.
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service})
	if impossible := err != nil; impossible {
		return nil, nil
	}
	client := b.Slices.EndpointSlices(request.NamespaceValue(ctx))
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	found := make([]*discoveryv1.EndpointSlice, len(list.Items))
	for i := range list.Items {
		found[i] = &list.Items[i]
	}
	return found, nil
}

// isOwnPod keeps whoever may write an EndpointSlice from aiming the server at any address they like.
func (b Backends) isOwnPod(ctx context.Context, endpoint *discoveryv1.Endpoint) bool {
	target := endpoint.TargetRef
	if target == nil || target.Namespace != request.NamespaceValue(ctx) || len(endpoint.Addresses) == 0 {
		return false
	}
	object, err := b.Pods.Get(ctx, target.Name, &metav1.GetOptions{})
	return err == nil && slices.Contains(object.(*core.Pod).Status.PodIPs, core.PodIP{IP: endpoint.Addresses[0]})
}
