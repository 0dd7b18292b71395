package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	quotaBytes = 6 << 20
	saysFull   = "storage is full"

	fillerNamespace, heldName = "fillers", "held"

	// PostgreSQL has no quota, and a test can't mount a small disk. This raises the error of a full one.
	fillDiskSQL = `CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
		CREATE TRIGGER no_room BEFORE INSERT ON bulkhead_log EXECUTE FUNCTION no_room()`
	freeDiskSQL = `DROP FUNCTION no_room CASCADE`
)

var heldFinalizers = []string{"example.com/a", "example.com/b"}

func smallStore(store setups.Store) setups.Options {
	switch store {
	case setups.Postgres:
		return setups.Options{Retention: time.Second}
	case setups.EtcdCluster:
		return setups.Options{EtcdFlags: []string{fmt.Sprint("--quota-backend-bytes=", quotaBytes)}, Retention: time.Second}
	}
	return setups.Options{Settings: setups.Settings{"plugins.storage.config.quotaBytes": strconv.Itoa(quotaBytes)}, Retention: time.Second}
}

// fillStore may fail writes, and no read.
func fillStore(r *run) {
	defer r.recorder.Outage(history.FailsWrites, r.everyHost()...)()
	r.createFillerNamespace()
	if r.cluster.Store == setups.Postgres {
		_, err := r.cluster.Postgres.SQLIn(r.cluster.DSN, fillDiskSQL)
		r.must(err)
	}
	for _, host := range r.everyHost() {
		// The hosts make room out of what the clients delete, so it has to be taken again and again.
		r.await("writes are refused", func(ctx context.Context) error {
			r.fill(ctx)
			if got := r.recorder.History().Count(func(o history.Operation) bool {
				return o.Host == host && o.Code == http.StatusInternalServerError && strings.HasPrefix(o.Error, saysFull)
			}); got < 3 {
				return fmt.Errorf("got %d of 3", got)
			}
			return nil
		})
		r.awaitOperations("reads go on", 3, func(o history.Operation) bool {
			return o.Host == host && o.Kind == history.List && o.Outcome == history.Done
		})
	}
	r.awaitReady(r.everyHost()...)

	r.makeRoom()
	r.await("a large write fits again", func(ctx context.Context) error { return r.createFiller(ctx, metav1.NamespaceDefault, ballastBytes) })
	if r.cluster.Store == setups.EtcdCluster {
		// So small a file can cross its quota again for a moment, while compaction copies the fillers' pages.
		result, err := r.victim.Run("storage", "compact")
		if err != nil || result.ExitCode != 0 {
			r.Fatalf("storage compact: %+v, %v", result, err)
		}
		r.awaitWrites(r.everyHost()...)
	}
	for _, o := range r.recorder.History().Operations {
		// An external etcd applies the writes that cross its quota, and calls them failed all the same.
		crossing := r.cluster.Store == setups.EtcdCluster && strings.Contains(o.Error, "database space exceeded")
		if o.Failed() && !strings.Contains(o.Error, saysFull) && !crossing {
			r.Fatalf("a %s of %s failed without saying that %s: %s", o.Kind, o.Key, saysFull, o.Error)
		}
	}
}

func (r *run) createFillerNamespace() {
	core := r.victim.Client(harness.Admin).CoreV1()
	_, err := core.Namespaces().Create(r.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fillerNamespace}}, metav1.CreateOptions{})
	r.must(err)
	held := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: heldName, Finalizers: heldFinalizers}}
	_, err = core.Secrets(fillerNamespace).Create(r.Context(), held, metav1.CreateOptions{})
	r.must(err)
}

// fill ends with small objects, so that the clients' own writes soon use up the rest.
func (r *run) fill(ctx context.Context) {
	for size := ballastBytes; size > 1000; size /= 8 {
		for written := 0; r.createFiller(ctx, fillerNamespace, size) == nil; written += size {
			if written > 4*quotaBytes {
				r.Fatalf("the store took %d bytes", written)
			}
		}
	}
}

func (r *run) createFiller(ctx context.Context, namespace string, size int) error {
	_, err := r.victim.Client(harness.Admin).CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-"},
		Data:       map[string]string{"padding": strings.Repeat("x", size)},
	}, metav1.CreateOptions{})
	return err
}

// makeRoom deletes the fillers' namespace, and leaves the rest to the hosts. PostgreSQL needs a larger disk first.
func (r *run) makeRoom() {
	if r.cluster.Store == setups.Postgres {
		_, err := r.cluster.Postgres.SQLIn(r.cluster.DSN, freeDiskSQL)
		r.must(err)
	}
	core := r.victim.Client(harness.Admin).CoreV1()
	r.takeStep("the namespace is marked", func(ctx context.Context) error {
		return core.Namespaces().Delete(ctx, fillerNamespace, metav1.DeleteOptions{})
	})
	r.await("the object with finalizers is marked", func(ctx context.Context) error {
		held, err := core.Secrets(fillerNamespace).Get(ctx, heldName, metav1.GetOptions{})
		if err == nil && held.DeletionTimestamp == nil {
			return errors.New("it is not")
		}
		return err
	})
	for _, finalizer := range heldFinalizers {
		r.takeStep("a finalizer is removed", func(ctx context.Context) error {
			patch := fmt.Appendf(nil, `{"metadata": {"$deleteFromPrimitiveList/finalizers": [%q]}}`, finalizer)
			_, err := core.Secrets(fillerNamespace).Patch(ctx, heldName, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
			return err
		})
	}
	r.await("the namespace is gone", func(ctx context.Context) error {
		if _, err := core.Namespaces().Get(ctx, fillerNamespace, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(err, errors.New("it is not"))
		}
		return nil
	})
}

// takeStep allows a second try only on an external etcd, which several hosts can take past its own quota
// at once. It then refuses every put until one of them has cleared its alarm.
func (r *run) takeStep(what string, step func(context.Context) error) {
	r.Helper()
	if r.cluster.Store == setups.EtcdCluster {
		r.await(what, step)
	} else {
		r.must(step(r.Context()))
	}
}
