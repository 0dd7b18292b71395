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
	exec := podrest.ExecREST{Store: pods.Stored, KubeletConn: b.Kubelets, Authorizer: b.Authorizer}
	attach := podrest.AttachREST{Store: pods.Stored, KubeletConn: b.Kubelets, Authorizer: b.Authorizer}
	forward := podrest.PortForwardREST{Store: pods.Stored, KubeletConn: b.Kubelets, Authorizer: b.Authorizer}
	return append(b.bindAndEvict(pods), log,
		b.connection(pods, "exec", "PodExecOptions", &exec),
		b.connection(pods, "attach", "PodAttachOptions", &attach),
		b.connection(pods, "portforward", "PodPortForwardOptions", &forward),
		b.connection(pods, "proxy", "PodProxyOptions", connect.PodProxy(pods.Stored, b.ProxyTransport)),
	)
}

func (b *builder) nodeProxy(nodes *catalog.Resource) []*catalog.Resource {
	proxy := connect.NodeProxy(nodes.Stored, b.Kubelets, b.ProxyTransport)
	return []*catalog.Resource{b.connection(nodes, "proxy", "NodeProxyOptions", proxy)}
}

func (b *builder) serviceProxy(addresses *service.Addresses) func(*catalog.Resource) []*catalog.Resource {
	return func(services *catalog.Resource) []*catalog.Resource {
		backends := connect.Backends{
			Services: services.Stored, Pods: b.objects["pods"], Slices: b.Client.DiscoveryV1(),
			Family: addresses.PrimaryFamily,
		}
		proxy := connect.ServiceProxy(backends, b.ProxyTransport)
		return []*catalog.Resource{b.connection(services, "proxy", "ServiceProxyOptions", proxy)}
	}
}

// connection describes a subresource whose kind is its options. Those are never stored, so it has
// no field manager, and the other kinds' managers need not know of it.
func (b *builder) connection(parent *catalog.Resource, name, options string,
	connecter rest.Connecter) *catalog.Resource {
	kind := parent.GroupVersion.WithKind(options)
	b.equivalents.RegisterKindFor(parent.GroupVersionResource(), name, kind)
	return &catalog.Resource{
		GroupVersion: parent.GroupVersion, Name: parent.Name, Subresource: name, Namespaced: parent.Namespaced,
		Kind: kind, Model: parent.Model, New: hubConstructor(kind.Group, options), Connect: connecter,
	}
}
