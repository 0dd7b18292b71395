// Package bitmap numbers the values of a range, and records which are taken. It does no I/O.
package bitmap

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"

	netutils "k8s.io/utils/net"

	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

// The most values that get a bit each. The whole bitmap is written with every commit.
const (
	maxIPv4Bits = 1<<20 - 2
	maxIPv6Bits = 1<<16 - 1
)

// Space is a range whose values are numbered from 0, as kube-apiserver numbers them.
type Space struct {
	allocator.Range
	// network is the address before value 0. It is unset for ports.
	network   netip.Prefix
	firstPort uint64
	// Random picks come from the first bits values, and from the first band of those only as a last resort.
	size, bits, band uint64
}

// Parse reads a CIDR or a range of ports.
func Parse(extent string) (Space, error) {
	if strings.Contains(extent, "/") {
		return ParseCIDR(extent)
	}
	return ParsePorts(extent)
}

// ParseCIDR reads a range of addresses.
func ParseCIDR(text string) (Space, error) {
	network, err := netip.ParsePrefix(strings.TrimSpace(text))
	if err != nil || network.Addr().Is4In6() {
		return Space{}, fmt.Errorf("%q is not a CIDR such as 10.96.0.0/16 or fd00:10:96::/112", text)
	}
	hostBits := network.Addr().BitLen() - network.Bits()
	switch {
	case network != network.Masked():
		return Space{}, fmt.Errorf("%s does not begin at its network address; write %s", network, network.Masked())
	case network.Contains(netip.MustParseAddr("::ffff:0.0.0.0")):
		return Space{}, fmt.Errorf("%s holds the addresses that stand for IPv4 ones; "+
			"choose a range such as fd00:10:96::/112", network)
	case hostBits < 2:
		return Space{}, fmt.Errorf("%s is too small; the longest prefix is /%d", network, network.Addr().BitLen()-2)
	case hostBits > 64:
		return Space{}, fmt.Errorf("%s is too large; the shortest prefix is /64", network)
	}
	s := Space{
		Range: allocator.Range{Name: allocator.IPv6, Extent: network.String()}, network: network,
		size: math.MaxUint64 >> (64 - hostBits),
	}
	s.band, s.bits = band(min(s.size, maxIPv6Bits)+1, 16, 256), min(s.size, maxIPv6Bits)
	if network.Addr().Is4() {
		s.size-- // The broadcast address.
		s.Name, s.bits = allocator.IPv4, min(s.size, maxIPv4Bits)
	}
	return s, nil
}

// ParsePorts reads FIRST-LAST.
func ParsePorts(text string) (Space, error) {
	from, to, _ := strings.Cut(text, "-")
	first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || last < first {
		return Space{}, fmt.Errorf("%q is not a range of ports such as 30000-32767, rising and within 1-65535", text)
	}
	size := last - first + 1
	extent := fmt.Sprintf("%d-%d", first, last)
	return Space{
		Range: allocator.Range{Name: allocator.NodePort, Extent: extent}, firstPort: first, size: size, bits: size,
		band: band(size, 32, 128),
	}, nil
}

// band is how many low values are kept for those who ask for them by name.
func band(size, divisor, most uint64) uint64 {
	if size <= 16 {
		return 0
	}
	return min(max(size/divisor, 16), most)
}

// Offset returns the number of a value, if the range has it.
func (s Space) Offset(text string) (uint64, bool) {
	if s.Name == allocator.NodePort {
		port, err := strconv.ParseUint(text, 10, 16)
		return port - s.firstPort, err == nil && port-s.firstPort < s.size
	}
	address := ParseAddress(text)
	if !s.network.Contains(address) {
		return 0, false
	}
	offset := lowHalf(address) - lowHalf(s.network.Addr()) - 1 // The network address wraps around.
	return offset, offset < s.size
}

// Text returns the value with that number.
func (s Space) Text(offset uint64) string {
	if s.Name == allocator.NodePort {
		return strconv.FormatUint(s.firstPort+offset, 10)
	}
	address := s.network.Addr().As16()
	binary.BigEndian.PutUint64(address[8:], lowHalf(s.network.Addr())+1+offset)
	return netip.AddrFrom16(address).Unmap().String()
}

// ParseAddress accepts every spelling that a stored Service may have. The result is not valid for any other text.
func ParseAddress(text string) netip.Addr {
	address, _ := netip.AddrFromSlice(netutils.ParseIPSloppy(text))
	return address.Unmap()
}

func lowHalf(address netip.Addr) uint64 {
	bytes := address.As16()
	return binary.BigEndian.Uint64(bytes[8:])
}
