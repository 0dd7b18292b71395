package builtin

import (
	"k8s.io/apiserver/pkg/registry/rest"
	podrest "k8s.io/kubernetes/pkg/registry/core/pod/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/connect"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/service"
)

// podSubresources is all that a pod has besides its views.
func (b *builder) podSubresources(pods *catalog.Resource) []*catalog.Resource {
	log := b.subresource(pods, "log", pods.Kind)
	log.Stream = connect.Logs{Pods: pods.Stored, Kubelets: b.Kubelets}
	return append(b.bindAndEvict(pods), log,
		b.connection(pods, "exec", "PodExecOptions", &podrest.ExecREST{Store: pods.Stored, KubeletConn: b.Kubelets, Authorizer: b.Authorizer}),
		b.connection(pods, "attach", "PodAttachOptions", &podrest.AttachREST{Store: pods.Stored, KubeletConn: b.Kubelets, Authorizer: b.Authorizer}),
		b.connection(pods, "portforward", "PodPortForwardOptions", &podrest.PortForwardREST{Store: pods.Stored, KubeletConn: b.Kubelets, Authorizer: b.Authorizer}),
		b.connection(pods, "proxy", "PodProxyOptions", connect.PodProxy(pods.Stored, b.ProxyTransport)),
	)
}

func (b *builder) nodeProxy(nodes *catalog.Resource) []*catalog.Resource {
	return []*catalog.Resource{b.connection(nodes, "proxy", "NodeProxyOptions", connect.NodeProxy(nodes.Stored, b.Kubelets, b.ProxyTransport))}
}

func (b *builder) serviceProxy(addresses *service.Addresses) func(*catalog.Resource) []*catalog.Resource {
	return func(services *catalog.Resource) []*catalog.Resource {
		backends := connect.Backends{Services: services.Stored, Pods: b.objects["pods"], Slices: b.Client.DiscoveryV1(), Family: addresses.PrimaryFamily}
		return []*catalog.Resource{b.connection(services, "proxy", "ServiceProxyOptions", connect.ServiceProxy(backends, b.ProxyTransport))}
	}
}

// connection describes a subresource whose kind is its options. Those are never stored, so it has
// no field manager, and the other kinds' managers need not know of it.
func (b *builder) connection(parent *catalog.Resource, name, options string, connecter rest.Connecter) *catalog.Resource {
	kind := parent.GroupVersion.WithKind(options)
	b.equivalents.RegisterKindFor(parent.GroupVersionResource(), name, kind)
	return &catalog.Resource{
		GroupVersion: parent.GroupVersion, Name: parent.Name, Subresource: name, Namespaced: parent.Namespaced,
		Kind: kind, Model: parent.Model, New: hubConstructor(kind.Group, options), Connect: connecter,
	}
}
