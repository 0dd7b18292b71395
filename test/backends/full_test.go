package backends

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const fillerLabel = "filler"

func createFiller(ctx context.Context, server *harness.Bulkhead) error {
	_, err := configMaps(server).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-", Labels: map[string]string{fillerLabel: ""}},
		BinaryData: map[string][]byte{"zeros": make([]byte, 256<<10)},
	}, metav1.CreateOptions{})
	return err
}

func isFull(err error) bool {
	return apierrors.IsInternalError(err) && strings.HasPrefix(err.Error(), "storage is full")
}

func TestFullStoreRecoversAfterDeletes(t *testing.T) {
	t.Parallel()
	const fillers = 16 // of 256 KiB
	for _, backend := range []string{"storage-etcd", "storage-sqlite"} {
		t.Run(backend, func(t *testing.T) {
			ctx, dir := bounded(t), t.TempDir()
			configure := func(config string) string {
				return write(t, dir, "config.yaml", fmt.Sprintf("plugins: {storage: {use: %s, config: {%s}}}", backend, config))
			}
			server := harness.StartBulkhead(t, harness.Options{Args: []string{"--config", configure("")}, Controllers: true})
			core := server.Client(harness.Admin).CoreV1()
			pods, services := core.Pods(metav1.NamespaceDefault), core.Services(metav1.NamespaceDefault)
			kubectl(t, server, "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}\n"+
				"---\n{apiVersion: v1, kind: Pod, metadata: {name: running}, spec: {serviceAccountName: robot, nodeName: a, containers: [{name: a, image: a}]}}\n"+
				"---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}", "create", "--validate=false", "-f", "-")
			for range fillers {
				check(t, createFiller(ctx, server))
			}

			// Under a quota that it has passed already, not even the smallest write fits.
			configure("quotaBytes: 3000000")
			check(t, server.Stop())
			check(t, server.Start())
			if err := createFiller(ctx, server); !isFull(err) {
				t.Fatalf("a create: %v", err)
			}
			if err := pods.Delete(ctx, "running", metav1.DeleteOptions{}); !isFull(err) {
				t.Fatalf("a graceful deletion: %v", err)
			}
			check(t, pods.Delete(ctx, "running", *metav1.NewDeleteOptions(0)))
			if _, err := pods.Get(ctx, "running", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				t.Fatalf("after a forced deletion: %v", err)
			}
			check(t, services.Delete(ctx, "web", metav1.DeleteOptions{}))
			// The Service's address could not be released, which must not keep the next start unready.
			server.Kill()
			check(t, server.Start())
			selected := metav1.ListOptions{LabelSelector: fillerLabel}
			if list, err := configMaps(server).List(ctx, selected); err != nil || len(list.Items) != fillers {
				t.Fatalf("listed %d objects, want %d: %v", len(list.Items), fillers, err)
			}
			check(t, configMaps(server).DeleteCollection(ctx, metav1.DeleteOptions{}, selected))
			if err := createFiller(ctx, server); !isFull(err) {
				t.Fatalf("a create before any compaction: %v", err)
			}

			configure("quotaBytes: 3000000, compactionInterval: 100ms")
			if result, err := server.Run("reload"); err != nil || result.ExitCode != 0 {
				t.Fatalf("reloading: %+v, %v", result, err)
			}
			check(t, wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
				if err := createFiller(ctx, server); !isFull(err) {
					return true, err
				}
				return false, nil
			}))
		})
	}
}
