package controlplane

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestControllerManagerEmptiesAFullStore(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{})
	c := cluster{Endpoint: server.Endpoint, client: server.Client(harness.Admin), home: t.TempDir()}
	check(t, c.WriteKubeconfig(filepath.Join(c.home, "kubeconfig"), harness.Admin))
	c = c.in(t, "doomed")
	c.run(t, "kubectl create secret generic owner")
	owner, err := c.client.CoreV1().Secrets(c.namespace).Get(t.Context(), "owner", metav1.GetOptions{})
	check(t, err)
	for i := range 16 {
		_, err := c.client.CoreV1().ConfigMaps(c.namespace).Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{
				Name:            fmt.Sprint("filler-", i),
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: owner.Name, UID: owner.UID}},
			},
			Data: map[string]string{"padding": strings.Repeat("x", 256<<10)},
		}, metav1.CreateOptions{})
		check(t, err)
	}
	check(t, server.Stop())
	server.Options.Set = []string{"plugins.storage.config.quotaBytes=3000000"}
	check(t, server.Start())

	c.startComponent(t, "kube-controller-manager", harness.Admin, "--controllers=garbage-collector-controller,namespace-controller")
	eventually(t, "the controller manager has renewed its Lease", func() bool {
		lease, err := c.client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), "kube-controller-manager", metav1.GetOptions{})
		return err == nil && lease.Spec.RenewTime.Sub(lease.Spec.AcquireTime.Time).Seconds() > 1
	})
	// Orphaning rewrites every dependent, which takes more than the reserve holds.
	c.run(t, "kubectl delete secret owner --cascade=orphan --timeout=2m")
	match(t, c.run(t, "kubectl get configmaps -o jsonpath={.items[*].metadata['name','ownerReferences']}"), `^(filler-\d+ ?){16}$`)
	const create = "kubectl create priorityclass small"
	match(t, expect(t, c.command(create), 1).Stderr, "storage is full")

	c.run(t, "kubectl delete namespace doomed --timeout=2m")
	eventually(t, "writes resume", func() bool {
		result, err := c.command(create).Run()
		return err == nil && result.ExitCode == 0
	})
}
