package kubeservice

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

type oneRange struct{ Network }

func (oneRange) CIDRs(context.Context) ([]netip.Prefix, error) {
	return []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}, nil
}

// runningKeeper is at an address that is only ever written down.
func runningKeeper(t *testing.T, address string) *Keeper {
	k := New(Options{
		Client: fake.NewSimpleClientset(), Network: oneRange{}, Storage: memory.New(), StoragePrefix: "/registry",
		Listener: netip.MustParseAddrPort(address), Logger: hclog.NewNullLogger(),
	})
	go func() {
		for ctx, live := t.Context(), true; live; live = retry.Sleep(ctx, interval) {
			_ = k.pass(k.keepEndpoints)(ctx)
		}
	}()
	synctest.Wait()
	return k
}

func TestOnlyAServerThatCorrectsTheSliceAnswersARollCall(t *testing.T) {
	for _, address := range []string{"127.0.0.1:1", "192.0.2.1:6443"} {
		synctest.Test(t, func(t *testing.T) {
			ctx, k := t.Context(), runningKeeper(t, address)
			slices := k.options.Client.DiscoveryV1().EndpointSlices("default")
			usual, _ := slices.Get(ctx, name, metav1.GetOptions{})
			time.AfterFunc(2*interval+time.Second/2, func() {
				slice, _ := slices.Get(ctx, name, metav1.GetOptions{})
				slice.Endpoints, slice.Ports = usual.Endpoints, usual.Ports
				_, _ = slices.Update(ctx, slice, metav1.UpdateOptions{})
			})
			for _, want := range []bool{true, false} {
				if answered, err := k.RollCall(ctx); err != nil || answered != want {
					t.Fatalf("on %s got %v, %v; want %v", address, answered, err, want)
				}
			}
			time.Sleep(2 * interval) // The clock is the test's own.
			if slice, _ := slices.Get(ctx, name, metav1.GetOptions{}); deviates(slice) || len(slice.Annotations) > 0 {
				t.Errorf("the roll call left %+v", slice)
			}
		})
	}
}

func TestServersAreFoundByTheirLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, k := t.Context(), runningKeeper(t, "192.0.2.1:6443")
		_, _ = k.options.Storage.Commit(ctx, storage.Write{Key: k.leasePrefix() + "192.0.2.2", TTL: leaseTTL})
		_, _ = k.options.Client.CoordinationV1().Leases("kube-system").Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: "apiserver-x", Labels: map[string]string{
				"apiserver.kubernetes.io/identity": "kube-apiserver", "kubernetes.io/hostname": "elder",
			}},
			Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())},
		}, metav1.CreateOptions{})
		found, err := k.Traces(ctx)
		if err != nil || len(found) != 2 || !strings.Contains(found[0], "192.0.2.2") || !strings.Contains(found[1], "elder") {
			t.Errorf("got %q, %v", found, err)
		}
		time.Sleep(identityFresh)
		if found, err = k.Traces(ctx); err != nil || len(found) > 0 {
			t.Errorf("once they have stopped, got %q, %v", found, err)
		}
	})
}
