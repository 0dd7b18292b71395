package faults

import (
	"context"
	"fmt"
	"math/rand/v2"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/proxy"
	"github.com/bulkhead-project/bulkhead/test/faults/traffic"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/rewind"
)

// rewindBy takes the store back in time. That loses writes, which no checker would accept. So the first
// traffic only fills the caches, rewind.Check judges the recovery, and the checkers judge new traffic after it.
func (r *run) rewindBy(way rewind.Way, said bool) {
	finishing, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	r.must(r.traffic.Finish(finishing))
	r.traffic.Close()
	r.clearTraffic()

	var hosts []*harness.Bulkhead
	var endpoints []harness.Endpoint
	for _, host := range r.cluster.Hosts {
		hosts, endpoints = append(hosts, host.Bulkhead), append(endpoints, host.Endpoint)
	}
	rewind.Check(r.T, hosts, way, said)

	recorder := history.NewRecorder(len(hosts), defaultRetention)
	recorder.Outage(history.FailsRequests, r.everyHost()...)() // It is over, and excuses nothing.
	next, err := traffic.Start(r.Context(), endpoints, recorder, rand.New(rand.NewPCG(r.random.Uint64(), 0)))
	r.must(err)
	r.recorder, r.traffic = recorder, next
	r.awaitWrites(r.everyHost()...)
}

// clearTraffic removes what the clients have made, so that others can begin.
func (r *run) clearTraffic() {
	ctx, admin := r.Context(), r.victim.Client(harness.Admin)
	accounts := admin.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
	r.must(accounts.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name!=default"}))
	services := admin.CoreV1().Services(metav1.NamespaceDefault)
	left, err := services.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name!=kubernetes"})
	r.must(err)
	for _, service := range left.Items {
		r.must(services.Delete(ctx, service.Name, metav1.DeleteOptions{}))
	}
	r.must(admin.RbacV1().ClusterRoleBindings().Delete(ctx, "traffic", metav1.DeleteOptions{}))
	for _, host := range r.cluster.Hosts {
		r.await("the clients' rights are gone", func(ctx context.Context) error {
			if _, err := host.Client(harness.Alice).CoreV1().Services("").List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
				return fmt.Errorf("a list gives %w", err)
			}
			return nil
		})
	}
}

// rewindFolder puts back a copy of the storage plugin's folder.
func rewindFolder(r *run) {
	r.rewindBy(rewind.CopiedFolder(r.T, r.victim.Bulkhead, r.cluster.Plugin), true)
}

// rewindSnapshot restores etcd, and has another client write past the old revision before any host looks.
func rewindSnapshot(r *run) {
	r.rewindBy(rewind.EtcdSnapshot(r.T, r.cluster.Etcd, harness.Restore{}, func(restore func()) {
		for _, host := range r.cluster.Hosts {
			host.Link.Set(proxy.Condition{Broken: true})
			defer host.Link.Set(proxy.Condition{})
		}
		restore()
		rewind.WritePast(r.T, r.cluster.Etcd[0], 200)
	}), true)
}

// rewindBumped restores etcd as its docs advise, under a new cluster ID.
func rewindBumped(r *run) {
	r.rewindBy(rewind.EtcdSnapshot(r.T, r.cluster.Etcd, harness.Restore{Bump: 1e9, Token: "new"}, nil), false)
}
