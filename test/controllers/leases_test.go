package controllers

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/standin"
)

func TestOneOfTwoHostsLeads_Slow(t *testing.T) {
	t.Parallel()
	settings := []string{fmt.Sprintf("plugins.storage.config.endpoints=[%q]", harness.StartEtcd(t).URL), "plugins.controllers.config.leaseDuration=4s"}
	first := start(t, settings...)
	first.awaitState("leading")
	second := within(t, harness.StartBulkhead(t, harness.Options{Controllers: true, Set: settings, KeysOf: first.Bulkhead}))
	second.awaitState(" leads")
	second.awaitBundle(first.CA)

	first.Kill()
	garbage := second.garbage()
	second.awaitState("leading")
	second.awaitGone(garbage)
	second.awaitBundle(second.CA)
}

func TestARestartDoesNotWaitForTheLease_Slow(t *testing.T) {
	t.Parallel()
	c := start(t, "plugins.controllers.config.leaseDuration=1h")
	owner := c.configMap("owner")
	child := c.configMap("child", ownedBy(owner))
	for _, plugin := range []string{"controllers", "storage-etcd"} {
		c.settle()
		pids, err := c.PluginPIDs()
		c.check(err)
		c.check(syscall.Kill(pids[plugin], syscall.SIGKILL))
		c.eventually(plugin+" is back", func() bool {
			now, err := c.PluginPIDs()
			return err == nil && now[plugin] != 0 && now[plugin] != pids[plugin]
		})
	}
	c.settle()
	c.check(c.Stop())
	c.check(c.Start())
	c.settle()
	c.wantPresent(child)
	owner.delete(background)
	c.awaitGone(child)
}

// Under the name kube-apiserver, every start has a new identity.
func TestACleanStopGivesUpTheLease_Slow(t *testing.T) {
	t.Parallel()
	c := start(t, "plugins.controllers.config.leaseDuration=1h")
	c.settle()
	c.check(c.Stop())
	c.check(os.Remove(filepath.Join(c.DataDir, "plugins", "controllers.controllers", "identity")))
	c.check(c.Start())
	c.settle()
}

func TestBesideTheControllerManager_Slow(t *testing.T) {
	t.Parallel()
	before := start(t, "plugins.controllers.config.leaseDuration=3s")
	before.awaitBundle(before.CA)

	theirs, kubeconfig := standin.NewIdentity(t, "root"), filepath.Join(t.TempDir(), "kubeconfig")
	before.check(before.WriteKubeconfig(kubeconfig, harness.Admin))
	// With no collector of its own, so that garbage shows whether the plugin works.
	manager := harness.StartProgram(t, harness.Command{Program: "tools/kube-controller-manager", Args: []string{
		"--kubeconfig=" + kubeconfig, "--secure-port=0", "--root-ca-file=" + theirs.CertFile, "--flex-volume-plugin-dir=" + t.TempDir(),
		"--controllers=root-ca-certificate-publisher-controller,serviceaccount-controller,clusterrole-aggregation-controller",
		"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=500ms",
	}})
	before.awaitState("standing down")
	garbage := before.garbage()
	during := within(t, before.Bulkhead)
	before.awaitBundle(theirs.PEM)
	during.awaitBundle(theirs.PEM)
	during.account().awaitText("uid")
	before.wantPresent(garbage)

	before.check(manager.Close())
	before.awaitGone(garbage)
	after := within(t, before.Bulkhead)
	after.awaitBundle(after.CA)
	after.settle()
	before.awaitBundle(theirs.PEM)
	during.awaitBundle(theirs.PEM)
}
