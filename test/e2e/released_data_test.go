package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// largestReleased is how many x's the ControllerRevision "largest" holds in each archive of
// testdata/released: the most that the first release took on that backend. An archive holds the data
// directory that the release wrote, without its keys, and the release's backup of it.
var largestReleased = map[string]int{"storage-etcd": 1572546, "storage-sqlite": 1572726}

func unpackReleased(t *testing.T, backend, into string) {
	runIn(t, ".", "tar", "-xzf", filepath.Join("testdata", "released", backend+".tar.gz"), "--no-same-owner", "-C", into)
}

func TestReleasedDataGainsItsIdentity_Slow(t *testing.T) {
	t.Parallel()
	for backend, another := range map[string]string{"storage-etcd": "storage-sqlite", "storage-sqlite": "storage-etcd"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			m := startMovable(t, onMemory) // This binds no data directory.
			check(t, m.Stop())
			m.use("{use: " + backend + "}")
			home, foreign := filepath.Dir(m.DataDir), t.TempDir()
			unpackReleased(t, backend, home)
			unpackReleased(t, another, foreign)
			folder := filepath.Join(m.DataDir, "plugins", backend)
			check(t, os.Rename(folder, folder+".away"))
			m.run(1, []string{"serve"}, folder+" is missing or empty")
			check(t, os.Rename(folder+".away", folder))

			check(t, m.Start())
			client := m.Client(harness.Admin)
			system, err := client.CoreV1().Namespaces().Get(bounded(t), metav1.NamespaceSystem, metav1.GetOptions{})
			check(t, err)
			record, err := os.ReadFile(filepath.Join(m.DataDir, "bulkhead.json"))
			check(t, err)
			wantContains(t, string(record), `"format":2`, `"cluster":{"id":"`+string(system.UID)+`"}`)
			largest, err := client.AppsV1().ControllerRevisions(namespace).Get(bounded(t), "largest", metav1.GetOptions{})
			if check(t, err); bytes.Count(largest.Data.Raw, []byte("x")) != 1+largestReleased[backend] {
				t.Errorf("the largest object has %d bytes", len(largest.Data.Raw))
			}
			m.run(1, []string{"storage", "backup", filepath.Join(foreign, "backup")}, "and this is cluster "+string(system.UID))
			m.run(0, []string{"storage", "backup", filepath.Join(home, "backup")})
		})
	}
}

func TestTheLargestReleasedObjectReachesEveryBackend_Slow(t *testing.T) {
	t.Parallel()
	for source, size := range largestReleased {
		for _, target := range []string{"storage-etcd", "storage-sqlite", "storage-postgres", "external"} {
			t.Run(source+"/"+target, func(t *testing.T) {
				t.Parallel()
				home := t.TempDir()
				unpackReleased(t, source, home)
				copyReleased(t, home, source, target, size, "restore", "--config", "to.yaml", "backup")
				if source != target {
					copyReleased(t, home, source, target, size, "migrate", "--set", "plugins.storage.use="+source, "--to", "to.yaml")
				}
			})
		}
	}
}

// copyReleased runs a command that fills a new target, and reads the largest object back from that.
func copyReleased(t *testing.T, home, source, target string, size int, command ...string) {
	t.Helper()
	var storage string
	if target == "external" {
		etcd := harness.StartEtcd(t)
		check(t, etcd.BumpRevision(bounded(t), 2e9))
		storage = onExternal(etcd)
	} else {
		storage = storageOf(t, target)
	}
	check(t, os.WriteFile(filepath.Join(home, "to.yaml"), []byte("plugins: {storage: "+storage+"}"), 0o600))
	dataDir := map[string]string{"restore": "restored", "migrate": "data"}[command[0]]
	run := func(args ...string) harness.Result {
		result, err := harness.Command{Program: "bulkhead", Args: append(append([]string{"storage"}, args...), "--data-dir", dataDir), Dir: home}.Run()
		check(t, err)
		return result
	}
	copied := run(command...)
	// The value and its key alone are more than etcd takes by default.
	if source == "storage-sqlite" && target == "external" {
		wantContains(t, copied.Stderr, "/registry/controllerrevisions/default/largest", "--max-request-bytes=")
		return
	}
	saved := run("backup", "--config", "to.yaml", command[0]+"d.backup")
	content, _ := os.ReadFile(filepath.Join(home, command[0]+"d.backup"))
	if copied.ExitCode != 0 || !bytes.Contains(content, bytes.Repeat([]byte("x"), size)) {
		t.Errorf("%s gave %+v, and a backup of the target %+v", command[0], copied, saved)
	}
}
