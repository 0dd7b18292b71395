package server

import (
	"cmp"
	"net"
	"net/netip"

	"github.com/hashicorp/go-hclog"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/kubeglobals"
)

// chooseFeatures comes first, since even the checks of other settings consult the feature gates.
func chooseFeatures(settings *config.Settings, logger hclog.Logger) error {
	if err := kubeglobals.SetFeatureGates(settings.FeatureGates, logger); err != nil {
		return err
	}
	apis := builtin.Selection(settings.RuntimeConfig)
	if err := apis.Check(); err != nil {
		return err
	}
	if apis.AsksForAlpha() {
		logger.Warn("runtimeConfig asks for the alpha APIs, which are not served")
	}
	return kubeglobals.SetTolerations(settings.Tolerations.NotReady, settings.Tolerations.Unreachable)
}

// advertised is where Pods reach this host.
func (h *host) advertised() netip.AddrPort {
	bound := h.listener.Addr().(*net.TCPAddr).AddrPort()
	if address, err := netip.ParseAddr(h.settings.AdvertiseAddress); err == nil {
		return netip.AddrPortFrom(address, bound.Port())
	}
	return bound
}

// externalAddress is the HOST:PORT that documents send clients to.
func (h *host) externalAddress() string {
	host, port, _ := net.SplitHostPort(h.address) // listen has joined it.
	host = cmp.Or(h.settings.ExternalHost, h.settings.AdvertiseAddress, host)
	if wildcard := net.ParseIP(host); wildcard.IsUnspecified() {
		if routed, err := utilnet.ResolveBindAddress(wildcard); err == nil {
			host = routed.String()
		}
	}
	return net.JoinHostPort(host, port)
}
