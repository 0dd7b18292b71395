package service

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"k8s.io/kubernetes/pkg/apis/core"
	netutils "k8s.io/utils/net"
)

// standInPortsAfter is where kube-apiserver starts counting the node ports that it shows in a dry run.
const standInPortsAfter = 32768

// rehearse answers a dry run as kube-apiserver does. It shows fixed stand-ins for what would be
// picked, so that a diff is the same each time. Of the values that are named, it checks that an
// address is in its range, and that a port is not taken.
func (a *Addresses) rehearse(ctx context.Context, n *network, service *core.Service, needs []need) error {
	var namedPorts []need
	highest := 0
	for _, need := range needs {
		text := need.Text
		switch number, _ := strconv.Atoi(text); {
		case need.purpose == forClusterIP:
			i := slices.Index(n.families, core.IPFamily(need.Range))
			if i < 0 || i >= len(n.cidrs) {
				return badAddress(service, text, "the provided network does not match the current range")
			}
			if cidr := n.cidrs[i]; text == "" {
				text = cidr.Addr().String()
			} else if !usable(cidr, text) {
				return badAddress(service, text,
					fmt.Sprintf("the provided IP (%s) is not in the valid range. The range of valid IPs is %s",
						text, cidr))
			}
		case text == "":
			if highest == 0 {
				highest = standInPortsAfter
			}
			highest++
			text = strconv.Itoa(highest)
		default:
			if highest = max(highest, number); n.ports.Contains(number) {
				namedPorts = append(namedPorts, need)
			}
		}
		need.fill(&service.Spec, text)
	}
	if len(namedPorts) == 0 {
		return nil
	}
	if _, err := a.allocate(ctx, requestFor(namedPorts, true)); err != nil {
		return n.explain(err, service, namedPorts)
	}
	return nil
}

// usable leaves out the network and broadcast addresses.
func usable(cidr netip.Prefix, text string) bool {
	ip, _ := netip.AddrFromSlice(netutils.ParseIPSloppy(text))
	ip = ip.Unmap()
	return cidr.Contains(ip) && ip != cidr.Addr() && (ip.Is6() || cidr.Contains(ip.Next()))
}
