package kubeservice

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

// The addresses are only ever written down: nothing listens on them or dials them.
func TestEndpointsFollowTheLiveHosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, client, store := t.Context(), fake.NewSimpleClientset(), memory.New()
		host := func(address string) *Keeper {
			return New(Options{Client: client, Storage: store, StoragePrefix: "/registry", Listener: netip.MustParseAddrPort(address), Logger: hclog.NewNullLogger()})
		}
		pass := func(cidr string, hosts ...*Keeper) {
			for _, k := range hosts {
				if err := k.keepEndpoints(ctx, []netip.Prefix{netip.MustParsePrefix(cidr)}, false); err != nil {
					t.Fatal(err)
				}
			}
		}
		expect := func(family, want string) {
			t.Helper()
			endpoints, err := client.CoreV1().Endpoints("default").Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				t.Fatal(err)
			}
			slice, err := client.DiscoveryV1().EndpointSlices("default").Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				t.Fatal(err)
			}
			var inEndpoints, inSlice []string
			for _, subset := range endpoints.Subsets {
				for _, address := range subset.Addresses {
					inEndpoints = append(inEndpoints, fmt.Sprint(address.IP, " ", subset.Ports[0].Port))
				}
			}
			for _, endpoint := range slice.Endpoints {
				inSlice = append(inSlice, fmt.Sprint(endpoint.Addresses[0], " ", *slice.Ports[0].Port))
			}
			if fmt.Sprint(inEndpoints) != want || fmt.Sprint(inSlice) != want || string(slice.AddressType) != family {
				t.Fatalf("got %v, and %v in a slice of %s; want %s", inEndpoints, inSlice, slice.AddressType, want)
			}
		}
		const ipv4 = "10.96.0.0/16"
		local, one, other := host("127.0.0.1:1"), host("192.0.2.1:6443"), host("192.0.2.2:6443")

		pass(ipv4, local)
		expect("IPv4", "[]")
		pass(ipv4, other, one, local)
		expect("IPv4", "[192.0.2.1 6443 192.0.2.2 6443]")

		one.Withdraw(ctx)
		expect("IPv4", "[192.0.2.2 6443]")
		pass(ipv4, one)
		expect("IPv4", "[192.0.2.2 6443]")

		time.Sleep(leaseTTL + time.Second) // The clock is the test's own.
		synctest.Wait()
		pass(ipv4, local)
		expect("IPv4", "[]")

		sixth := host("[2001:db8::1]:443")
		pass("fd00::/112", other, sixth)
		expect("IPv6", "[2001:db8::1 443]")
		sixth.Withdraw(ctx)
	})
}
