// Package kubelet says how the server reaches the kubelet of a node.
package kubelet

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/kubernetes/pkg/kubelet/client"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

const (
	// defaultPort serves for a node whose status names none.
	defaultPort = 10250
	// keptTransports is one for each node of the largest cluster that Kubernetes supports.
	keptTransports = 5000
	// transportLife bounds the reuse of a connection, which keeps the certificates that it began with.
	transportLife = 5 * time.Minute
)

// Check reports what is wrong with the settings and their files.
func Check(settings config.Kubelet) error {
	for _, name := range settings.AddressTypes {
		switch corev1.NodeAddressType(name) {
		case corev1.NodeHostName, corev1.NodeInternalDNS, corev1.NodeInternalIP,
			corev1.NodeExternalDNS, corev1.NodeExternalIP:
		default:
			return fmt.Errorf("kubelet.addressTypes: unknown type %q; the known ones are: "+
				"Hostname, InternalDNS, InternalIP, ExternalDNS, ExternalIP", name)
		}
	}
	if settings.ClientCertFile != "" {
		if _, err := readPair(settings); err != nil {
			return err
		}
	}
	if settings.CAFile != "" {
		if _, err := readRoots(settings); err != nil {
			return err
		}
	}
	return nil
}

// Kubelets finds each node's kubelet. It sets up nothing before its first use.
type Kubelets struct {
	finder      func() (client.ConnectionInfoGetter, error)
	credentials *credentials
	// transports has one for each target. One that is dropped closes its idle connections in time.
	transports *cache.LRUExpireCache
}

// target is what a kubelet's certificate is checked for. With no node, it is not checked.
type target struct {
	node types.NodeName
	host string
}

// New returns the kubelets of the given nodes. own gives the cluster's CA as it is at the time.
func New(nodes client.NodeGetter, settings config.Kubelet, own func() Authority) *Kubelets {
	c := &credentials{settings: settings, own: own}
	addresses := client.KubeletClientConfig{Port: defaultPort, PreferredAddressTypes: settings.AddressTypes}
	return &Kubelets{
		finder: sync.OnceValues(func() (client.ConnectionInfoGetter, error) {
			return client.NewNodeConnectionInfoGetter(nodes, addresses)
		}),
		credentials: c,
		transports:  cache.NewLRUExpireCache(keptTransports),
	}
}

// GetConnectionInfo implements client.ConnectionInfoGetter.
func (k *Kubelets) GetConnectionInfo(ctx context.Context, node types.NodeName) (*client.ConnectionInfo, error) {
	finder, err := k.finder()
	if err != nil {
		return nil, err
	}
	connection, err := finder.GetConnectionInfo(ctx, node)
	if asked, ok := request.RequestInfoFrom(ctx); ok && apierrors.IsNotFound(err) {
		// kube-apiserver reports a missing node under the resource that was asked for, even pods.
		err = apierrors.NewNotFound(corev1.Resource(asked.Resource), string(node))
	}
	if err != nil {
		return nil, err
	}
	connection.InsecureSkipTLSVerifyTransport = k.transportTo(target{})
	connection.Transport = connection.InsecureSkipTLSVerifyTransport
	if settings := k.credentials.settings; settings.CAFile != "" || !settings.InsecureSkipVerify {
		connection.Transport = k.transportTo(target{node, connection.Hostname})
	}
	return connection, nil
}

func (k *Kubelets) transportTo(to target) *http.Transport {
	if known, ok := k.transports.Get(to); ok {
		return known.(*http.Transport)
	}
	var verify func(tls.ConnectionState) error
	if to.node != "" {
		verify = k.credentials.verifier(to)
	}
	transport := k.credentials.transport(verify)
	k.transports.Add(to, transport, transportLife)
	return transport
}
