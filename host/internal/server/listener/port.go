// Package listener binds the host's port, and serves HTTP there and on the internal socket.
package listener

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// Port is the socket on which clients reach the host.
type Port struct {
	net.Listener
	// Address has the port that was bound, and the host as it was written, since that is the name
	// which the serving certificate carries.
	Address string
}

// Listen binds the address of the listen setting.
func Listen(address string) (*Port, error) {
	socket, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("address %s is already in use; "+
			"stop what listens there, or choose another with --listen", address)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	host, _, _ := net.SplitHostPort(address) // Listen has just parsed it.
	port := strconv.Itoa(socket.Addr().(*net.TCPAddr).Port)
	return &Port{Listener: socket, Address: net.JoinHostPort(cmp.Or(host, "0.0.0.0"), port)}, nil
}

// Advertised is where Pods reach this host.
func (p *Port) Advertised(settings *config.Settings) netip.AddrPort {
	bound := p.Addr().(*net.TCPAddr).AddrPort()
	if address, err := netip.ParseAddr(settings.AdvertiseAddress); err == nil {
		return netip.AddrPortFrom(address, bound.Port())
	}
	return bound
}

// Reached lists the addresses of this machine that Advertised, External and the Endpoints may give out.
func (p *Port) Reached() (addresses []string) {
	if bound := p.Addr().(*net.TCPAddr).IP; !bound.IsUnspecified() {
		return []string{bound.String()}
	}
	for _, wildcard := range []net.IP{net.IPv4zero, net.IPv6unspecified} {
		if routed, err := utilnet.ResolveBindAddress(wildcard); err == nil { // There may be no default route.
			addresses = append(addresses, routed.String())
		}
	}
	return addresses
}

// External is the HOST:PORT that documents send clients to.
func (p *Port) External(settings *config.Settings) string {
	host, port, _ := net.SplitHostPort(p.Address) // Listen has joined it.
	host = cmp.Or(settings.ExternalHost, settings.AdvertiseAddress, host)
	if wildcard := net.ParseIP(host); wildcard.IsUnspecified() {
		if routed, err := utilnet.ResolveBindAddress(wildcard); err == nil {
			host = routed.String()
		}
	}
	return net.JoinHostPort(host, port)
}
