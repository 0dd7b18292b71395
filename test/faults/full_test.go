package faults

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	quotaBytes = 6 << 20
	saysFull   = "storage is full"

	// PostgreSQL has no quota, and a test can't mount a small disk. This raises the error of a full one.
	fillDiskSQL = `CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
		CREATE TRIGGER no_room BEFORE INSERT ON bulkhead_log EXECUTE FUNCTION no_room()`
	freeDiskSQL = `DROP FUNCTION no_room CASCADE`
)

var filler = metav1.ListOptions{LabelSelector: "filler"}

func smallStore(store setups.Store) setups.Options {
	switch store {
	case setups.Postgres:
		return setups.Options{}
	case setups.EtcdCluster:
		return setups.Options{EtcdFlags: []string{fmt.Sprint("--quota-backend-bytes=", quotaBytes)}, Retention: time.Nanosecond}
	}
	return setups.Options{Settings: setups.Settings{"plugins.storage.config.quotaBytes": strconv.Itoa(quotaBytes)}, Retention: time.Second}
}

// fillStore may fail writes, and no read.
func fillStore(r *run) {
	defer r.recorder.Outage(history.FailsWrites, r.everyHost()...)()
	r.fill()
	for _, host := range r.everyHost() {
		r.awaitOperations("writes are refused", 3, func(o history.Operation) bool {
			return o.Host == host && o.Code == http.StatusInternalServerError && strings.HasPrefix(o.Error, saysFull)
		})
		r.awaitOperations("reads go on", 3, func(o history.Operation) bool {
			return o.Host == host && o.Kind == history.List && o.Outcome == history.Done
		})
	}
	r.awaitReady(r.everyHost()...)

	r.makeRoom()
	r.await("a large write fits again", func(ctx context.Context) error { return r.createFiller(ctx, ballastBytes) })
	for _, o := range r.recorder.History().Operations {
		// An external etcd applies the writes that cross its quota, and calls them failed all the same.
		crossing := r.cluster.Store == setups.EtcdCluster && strings.Contains(o.Error, "database space exceeded")
		if o.Failed() && !strings.Contains(o.Error, saysFull) && !crossing {
			r.Fatalf("a %s of %s failed without saying that %s: %s", o.Kind, o.Key, saysFull, o.Error)
		}
	}
}

// fill ends with small objects, so that the clients' own writes soon use up the rest.
func (r *run) fill() {
	if r.cluster.Store == setups.Postgres {
		_, err := r.cluster.Postgres.SQLIn(r.cluster.DSN, fillDiskSQL)
		r.must(err)
	}
	for size := ballastBytes; size > 1000; size /= 8 {
		for written := 0; r.createFiller(r.Context(), size) == nil; written += size {
			if written > 4*quotaBytes {
				r.Fatalf("the store took %d bytes", written)
			}
		}
	}
}

func (r *run) createFiller(ctx context.Context, size int) error {
	_, err := r.victim.Client(harness.Admin).CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-", Labels: map[string]string{filler.LabelSelector: ""}},
		Data:       map[string]string{"padding": strings.Repeat("x", size)},
	}, metav1.CreateOptions{})
	return err
}

// makeRoom takes the steps of docs/operate/storage.md.
func (r *run) makeRoom() {
	if r.cluster.Store == setups.Postgres {
		_, err := r.cluster.Postgres.SQLIn(r.cluster.DSN, freeDiskSQL)
		r.must(err)
		return
	}
	r.must(r.victim.Client(harness.Admin).CoreV1().ConfigMaps(metav1.NamespaceDefault).DeleteCollection(r.Context(), metav1.DeleteOptions{}, filler))
	if r.cluster.Store == setups.EtcdCluster {
		r.reclaimEtcd()
		return
	}
	r.must(r.victim.Configure(setups.Settings{compactionInterval: "1s"}))
	r.must(r.victim.Reload(r.Context()))
}

// reclaimEtcd does what etcdctl's compact, defrag and alarm disarm do.
func (r *run) reclaimEtcd() {
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	client, err := r.cluster.Etcd[0].Client()
	r.must(err)
	defer func() { _ = client.Close() }()
	status, err := client.Status(ctx, r.cluster.Etcd[0].URL)
	r.must(err)
	_, err = client.Compact(ctx, status.Header.Revision, clientv3.WithCompactPhysical())
	r.must(err)
	for _, member := range r.cluster.Etcd {
		_, err = client.Defragment(ctx, member.URL)
		r.must(err)
	}
	_, err = client.AlarmDisarm(ctx, &clientv3.AlarmMember{})
	r.must(err)
}
