package controlplane

import (
	"path/filepath"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/standin"
)

func TestControlPlane(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	startNodes(t, c.client, map[string]string{"one": "general", "two": "general", "old": "drained", "new": "drained"})

	// The controller manager only publishes this CA, to pods that never run.
	caFile := standin.NewIdentity(t, "root").CertFile
	programs := map[string]*harness.Program{
		"kube-controller-manager": c.startComponent(t, "kube-controller-manager", harness.ControllerManager,
			"--use-service-account-credentials", "--root-ca-file="+caFile, "--flex-volume-plugin-dir="+t.TempDir(), "--node-monitor-period=1s"),
		"kube-scheduler": c.startComponent(t, "kube-scheduler", harness.Scheduler),
	}
	for name := range programs {
		eventually(t, name+" leads", func() bool {
			lease, err := c.client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), name, metav1.GetOptions{})
			return err == nil && lease.Spec.HolderIdentity != nil
		})
	}

	// The scenarios mostly wait, so they all run at once, however few cores there are.
	var scenarios sync.WaitGroup
	for name, scenario := range map[string]func(*testing.T, cluster){
		"rollout": rollOutAndBack, "job": completeJob, "endpoints": fillEndpointSlices, "quota": enforceQuota,
		"drain": drainWithinBudget, "doomed": deleteNamespace, "helm": releaseChart,
	} {
		scenarios.Go(func() {
			t.Run(name, func(t *testing.T) {
				own := c.in(t, name)
				eventually(t, "the namespace has its ServiceAccount", func() bool {
					_, err := c.client.CoreV1().ServiceAccounts(name).Get(t.Context(), "default", metav1.GetOptions{})
					return err == nil
				})
				scenario(t, own)
			})
		})
	}
	scenarios.Wait()

	for name, program := range programs {
		if !program.Running() {
			t.Errorf("%s has ended", name)
		}
		checkErrors(t, name, program.Log())
	}
}

// startComponent runs a program under its own user, with leader election and no port.
func (c cluster) startComponent(t *testing.T, name string, user harness.User, flags ...string) *harness.Program {
	kubeconfig := filepath.Join(c.home, name+".kubeconfig")
	check(t, c.WriteKubeconfig(kubeconfig, user))
	return harness.StartProgram(t, harness.Command{Program: "tools/" + name, Args: append(flags,
		"--kubeconfig="+kubeconfig, "--bind-address=127.0.0.1", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500",
		// A starved machine must not cost the program its lease.
		"--leader-elect", "--leader-elect-lease-duration=90s", "--leader-elect-renew-deadline=60s",
	)})
}
