// Package kubelet says how the server reaches the kubelet of a node.
package kubelet

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/util/cert"
	"k8s.io/kubernetes/pkg/kubelet/client"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// defaultPort serves for a node whose status names none.
const defaultPort = 10250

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
		if _, err := tls.LoadX509KeyPair(settings.ClientCertFile, settings.ClientKeyFile); err != nil {
			return fmt.Errorf("kubelet.clientCertFile %s and kubelet.clientKeyFile %s: %w",
				settings.ClientCertFile, settings.ClientKeyFile, err)
		}
	}
	if settings.CAFile != "" {
		if _, err := cert.NewPool(settings.CAFile); err != nil {
			return fmt.Errorf("kubelet.caFile: %w", err)
		}
	}
	return nil
}

// Kubelets finds each node's kubelet. It sets up nothing before its first use.
type Kubelets struct {
	nodes  client.NodeGetter
	config client.KubeletClientConfig

	mu     sync.Mutex
	finder client.ConnectionInfoGetter
}

// New returns the kubelets of the given nodes. The settings' files are read again when they are rotated.
func New(nodes client.NodeGetter, settings config.Kubelet) *Kubelets {
	return &Kubelets{nodes: nodes, config: client.KubeletClientConfig{
		Port:                  defaultPort,
		PreferredAddressTypes: settings.AddressTypes,
		TLSClientConfig: client.KubeletTLSConfig{
			CertFile: settings.ClientCertFile, KeyFile: settings.ClientKeyFile, CAFile: settings.CAFile,
		},
	}}
}

// GetConnectionInfo implements client.ConnectionInfoGetter.
func (k *Kubelets) GetConnectionInfo(ctx context.Context, node types.NodeName) (*client.ConnectionInfo, error) {
	finder, err := k.prepare()
	if err != nil {
		return nil, fmt.Errorf("reading the kubelet settings' files: %w", err)
	}
	connection, err := finder.GetConnectionInfo(ctx, node)
	if asked, ok := request.RequestInfoFrom(ctx); ok && apierrors.IsNotFound(err) {
		// kube-apiserver reports a missing node under the resource that was asked for, even pods.
		err = apierrors.NewNotFound(corev1.Resource(asked.Resource), string(node))
	}
	return connection, err
}

// prepare does not keep a failure: a file may be missing only while it is replaced.
func (k *Kubelets) prepare() (_ client.ConnectionInfoGetter, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.finder == nil {
		k.finder, err = client.NewNodeConnectionInfoGetter(k.nodes, k.config)
	}
	return k.finder, err
}
