package main

import (
	"context"
	"fmt"
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

func leaseSuite(b *bench) error {
	// Taking a Lease out of the queue keeps two clients from renewing it at once.
	due := make(chan *coordinationv1.Lease, max(manyClients, b.scaled(500)))
	for index := range cap(due) {
		lease := newLease(index)
		if err := b.client.renew(b.ctx, lease); err != nil {
			return err
		}
		due <- lease
	}
	return b.measure(load{renewLease, manyClients, b.scaled(6000), func(ctx context.Context, _ int) error {
		lease := <-due
		defer func() { due <- lease }()
		return b.client.renew(ctx, lease)
	}})
}

func newLease(index int) *coordinationv1.Lease {
	name := fmt.Sprint("node-", index)
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: new(int32(40))}}
}

// renew does as a kubelet does: it puts back the server's last answer, with a new time. The first call creates the Lease.
func (c *client) renew(ctx context.Context, lease *coordinationv1.Lease) error {
	lease.Spec.RenewTime = new(metav1.NowMicro())
	sent := lease.ResourceVersion
	answer, err := c.fetch(ctx, request{method: http.MethodPut, path: leases + "/" + lease.Name, media: asProtobuf, body: protobuf(lease)})
	if err != nil {
		return err
	}
	*lease = coordinationv1.Lease{}
	if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), answer, lease); err != nil {
		return err
	}
	if lease.ResourceVersion == sent {
		return fmt.Errorf("a renewal left the Lease %s at version %q", lease.Name, sent)
	}
	return nil
}
