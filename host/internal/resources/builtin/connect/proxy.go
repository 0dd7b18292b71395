package connect

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/proxy"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/kubelet/client"
	"k8s.io/kubernetes/pkg/registry/core/node"
	"k8s.io/kubernetes/pkg/registry/core/pod"
)

// NewTransport returns what the proxies reach pods through. It presents no credentials and checks
// no certificate, since a pod is known only by its address. dial may be nil.
func NewTransport(dial utilnet.DialFunc) *http.Transport {
	return utilnet.SetTransportDefaults(&http.Transport{
		DialContext: dial, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	})
}

// Proxy serves a proxy subresource.
type Proxy struct {
	// newOptions and pathOf stand for the kind's own options type.
	newOptions func() runtime.Object
	pathOf     func(runtime.Object) string
	// locate takes a target of the form [SCHEME:]NAME[:PORT].
	locate func(ctx context.Context, target string) (*url.URL, http.RoundTripper, error)
}

// PodProxy serves pods/proxy.
func PodProxy(pods rest.Getter, transport http.RoundTripper) *Proxy {
	return &Proxy{
		newOptions: func() runtime.Object { return &core.PodProxyOptions{} },
		pathOf:     func(options runtime.Object) string { return options.(*core.PodProxyOptions).Path },
		locate: func(ctx context.Context, target string) (*url.URL, http.RoundTripper, error) {
			return pod.ResourceLocation(ctx, pods, transport, target)
		},
	}
}

// NodeProxy serves nodes/proxy. Only the kubelet's own port is shown the client certificate.
func NodeProxy(nodes rest.Getter, kubelets client.ConnectionInfoGetter, transport http.RoundTripper) *Proxy {
	return &Proxy{
		newOptions: func() runtime.Object { return &core.NodeProxyOptions{} },
		pathOf:     func(options runtime.Object) string { return options.(*core.NodeProxyOptions).Path },
		locate: func(ctx context.Context, target string) (*url.URL, http.RoundTripper, error) {
			return node.ResourceLocation(nodes, kubelets, transport, ctx, target)
		},
	}
}

// ServiceProxy serves services/proxy.
func ServiceProxy(backends Backends, transport http.RoundTripper) *Proxy {
	return &Proxy{
		newOptions: func() runtime.Object { return &core.ServiceProxyOptions{} },
		pathOf:     func(options runtime.Object) string { return options.(*core.ServiceProxyOptions).Path },
		locate: func(ctx context.Context, target string) (*url.URL, http.RoundTripper, error) {
			location, err := backends.pick(ctx, target)
			return location, transport, err
		},
	}
}

// ConnectMethods implements rest.Connecter.
func (*Proxy) ConnectMethods() []string {
	return []string{
		http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete,
	}
}

// NewConnectOptions implements rest.Connecter.
func (p *Proxy) NewConnectOptions() (runtime.Object, bool, string) {
	return p.newOptions(), true, "path"
}

// Connect implements rest.Connecter.
func (p *Proxy) Connect(ctx context.Context, target string, options runtime.Object,
	responder rest.Responder) (http.Handler, error) {
	location, transport, err := p.locate(ctx, target)
	if err != nil {
		return nil, err
	}
	location.Path = utilnet.JoinPreservingTrailingSlash(location.Path, p.pathOf(options))
	const rewriteLinks, upgradeOnly = true, false
	return proxy.NewUpgradeAwareHandler(location, transport, rewriteLinks, upgradeOnly,
		proxy.NewErrorResponder(responder)), nil
}
