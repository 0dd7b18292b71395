package e2e

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func clusterOf(t *testing.T, server *harness.Bulkhead) string {
	t.Helper()
	body, err := server.Client(harness.Admin).CoreV1().RESTClient().Get().AbsPath("/bulkhead/v1/status").DoRaw(bounded(t))
	check(t, err)
	var status struct{ Cluster string }
	if check(t, json.Unmarshal(body, &status)); status.Cluster == "" {
		t.Fatalf("the status names no cluster: %s", body)
	}
	return status.Cluster
}

func readyzPasses(t *testing.T, server *harness.Bulkhead) bool {
	return server.Client(harness.Admin).CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(bounded(t)).Error() == nil
}

func TestALostStoreIsRefusedUntilRestoredOrAdopted_Slow(t *testing.T) {
	t.Parallel()
	m, file := startMovable(t, onEmbedded), filepath.Join(t.TempDir(), "nightly")
	cluster, folder := clusterOf(t, m.Bulkhead), filepath.Join(m.DataDir, "plugins", "storage-etcd")
	m.run(0, []string{"storage", "backup", file}, cluster, m.DataDir, "the embedded etcd")
	good, err := os.ReadFile(file)
	check(t, err)
	check(t, m.Stop())
	check(t, os.RemoveAll(folder))
	for _, command := range [][]string{
		{"serve"}, {"config", "check"}, {"storage", "backup", file}, {"storage", "bump-revision"}, m.migration(onSQLite),
	} {
		m.run(1, command, folder+" is missing or empty", cluster)
	}
	if _, err := os.Stat(folder); !os.IsNotExist(err) {
		t.Errorf("a refusal made the store's folder: %v", err)
	}

	m.run(0, []string{"storage", "adopt"}, "which is empty")
	check(t, m.Start())
	begun := clusterOf(t, m.Bulkhead)
	m.run(1, []string{"storage", "backup", file}, "is a backup of cluster "+cluster+", and this is cluster "+begun)
	if now, _ := os.ReadFile(file); !bytes.Equal(now, good) {
		t.Error("the good backup was replaced")
	}
	check(t, m.Stop())

	check(t, os.RemoveAll(folder))
	m.run(0, []string{"storage", "restore", file}, "has left cluster "+begun, cluster+" in data directory "+m.DataDir)
	check(t, os.WriteFile(filepath.Join(m.DataDir, "bulkhead.json"), []byte("{"), 0o600))
	m.run(1, []string{"serve"}, "is damaged", "bulkhead storage adopt")
	m.run(0, []string{"storage", "adopt"}, "now belongs to cluster "+cluster)
	m.serve(onEmbedded, m.secret.ResourceVersion)
}

func TestRestoreMakesNoDirectoryThatNobodyNamed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	result, err := harness.Command{Program: "bulkhead", Args: []string{"storage", "restore", "nightly"}, Dir: dir}.Run()
	check(t, err)
	wantContains(t, result.Stderr, filepath.Join(dir, "data"), "--data-dir")
	if made, _ := os.ReadDir(dir); result.ExitCode != 1 || len(made) > 0 {
		t.Errorf("the restore gave %+v, and made %v", result, made)
	}
}

func TestBumpRevisionEndsEveryEarlierWatch_Slow(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"storage-etcd", "storage-sqlite", "storage-postgres"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			m := startMovable(t, storageOf(t, backend))
			check(t, m.Stop())
			m.run(0, []string{"storage", "bump-revision"}, "raised the revision of "+backend, m.DataDir)
			check(t, m.Start())
			secrets := m.Client(harness.Admin).CoreV1().Secrets(namespace)
			list, err := secrets.List(bounded(t), metav1.ListOptions{})
			check(t, err)
			if revision, _ := strconv.ParseInt(list.ResourceVersion, 10, 64); revision < 1e15 ||
				len(list.Items) != 1 || list.Items[0].ResourceVersion != m.secret.ResourceVersion {
				t.Errorf("the list is %v", list)
			}
			m.wantExpired("900000")
		})
	}
}

// storageOf returns the value of plugins.storage for an empty store.
func storageOf(t *testing.T, backend string) string {
	if value, whole := strings.CutPrefix(harness.UseStorage(t, backend)[0], "plugins.storage="); whole {
		return value
	}
	return "{use: " + backend + "}"
}

func TestAReloadToAnotherClusterIsRejected_Slow(t *testing.T) {
	t.Parallel()
	own, foreign := harness.StartDefaultEtcd(t), harness.StartDefaultEtcd(t)
	r := startReloadable(t, "plugins: {storage: "+onExternal(own)+"}")
	cluster, settings := clusterOf(t, r.Bulkhead), "plugins: {storage: "+onExternal(foreign)+"}"
	r.rejects(settings, "holds no cluster under this storagePrefix, and cluster "+cluster+" was expected")
	all, err := rawClient(t, foreign).Get(bounded(t), "", clientv3.WithPrefix())
	if err != nil || all.Header.Revision != 1 {
		t.Errorf("the refused store was written: %v, %v", all, err)
	}
	other := clusterOf(t, startOnEtcd(t, foreign))
	r.rejects(settings, "holds cluster "+other+", and cluster "+cluster+" was expected")
	_, err = r.Client(harness.Admin).CoreV1().Secrets(namespace).
		Create(bounded(t), &corev1.Secret{ObjectMeta: named("after")}, metav1.CreateOptions{})
	check(t, err)
}

func TestOtherHostsRejoinARestoredStore_Slow(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (storage string, empty, prepare func()){
		"etcd": func(t *testing.T) (string, func(), func()) {
			etcd := harness.StartEtcd(t)
			return onExternal(etcd), func() {
				_, err := rawClient(t, etcd).Delete(bounded(t), "/registry/", clientv3.WithPrefix())
				check(t, err)
			}, func() { check(t, etcd.BumpRevision(bounded(t), 2e9)) }
		},
		"postgres": func(t *testing.T) (string, func(), func()) {
			server := postgrestest.Start(t)
			dsn, err := server.NewDatabase()
			check(t, err)
			return "{use: storage-postgres, config: {dsn: " + strconv.Quote(dsn) + "}}", func() {
				_, err := server.SQLIn(dsn, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
				check(t, err)
			}, func() {}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storage, empty, prepare := start(t)
			m, file := startMovable(t, storage), filepath.Join(t.TempDir(), "nightly")
			// Were it not held back, so eager an allocator would be in the restore's way.
			options := harness.Options{Set: []string{"plugins.storage=" + storage, "plugins.allocator.config.repairInterval=1s"}, KeysOf: m.Bulkhead}
			running, stopped := harness.StartBulkhead(t, options), harness.StartBulkhead(t, options)
			cluster, backedUp := clusterOf(t, running), m.secret
			m.run(0, []string{"storage", "backup", file})
			m.writeSecret("lost")
			check(t, m.Stop())
			check(t, stopped.Stop())

			empty()
			client := running.Client(harness.Admin).CoreV1()
			service := &corev1.Service{ObjectMeta: named("web"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
			create := client.RESTClient().Post().Namespace(namespace).Resource("services").Body(service)
			if create.MaxRetries(0).Param("timeout", "2s").Do(bounded(t)).Error() == nil || readyzPasses(t, running) {
				t.Error("a host serves the emptied store")
			}
			m.run(1, []string{"serve"}, "holds no cluster", cluster)
			prepare()
			m.run(0, []string{"storage", "restore", file})

			check(t, stopped.Start())
			for _, host := range []*harness.Bulkhead{stopped, running} {
				eventually(t, "the host lists the backup's Secret alone", func() bool {
					list, err := host.Client(harness.Admin).CoreV1().Secrets(namespace).List(bounded(t), metav1.ListOptions{ResourceVersion: "0"})
					return err == nil && len(list.Items) == 1 && list.Items[0].UID == backedUp.UID && readyzPasses(t, host)
				})
			}
			_, err := client.Services(namespace).Create(bounded(t), service, metav1.CreateOptions{})
			check(t, err)
		})
	}
}

func TestRootsCommandsLeaveEveryFileToTheOwner_Slow(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	const owner = 65534
	m := startMovable(t, onEmbedded)
	check(t, m.Stop())
	// The owner may be unable to reach the checkout.
	home := filepath.Dir(m.DataDir)
	root, err := harness.Root()
	check(t, err)
	runIn(t, root, "cp", "bin/bulkhead-storage-etcd", "bin/bulkhead-storage-sqlite", home)
	runIn(t, home, "chown", "-R", strconv.Itoa(owner)+":"+strconv.Itoa(owner), ".")
	m.Options.Env = []string{"BULKHEAD_PLUGIN_DIR=" + home}
	allTheOwners := func(command ...string) {
		t.Helper()
		check(t, filepath.Walk(home, func(path string, info fs.FileInfo, err error) error {
			if err == nil && (info.Sys().(*syscall.Stat_t).Uid != owner || info.Sys().(*syscall.Stat_t).Gid != owner) {
				t.Errorf("after %s, %s is not the owner's", command, path)
			}
			return err
		}))
	}
	asRoot := func(command ...string) {
		t.Helper()
		m.run(0, command)
		allTheOwners(command...)
	}
	m.run(1, []string{"serve"}, m.DataDir+" belongs to user ", "sudo -u ", "chown -R root: "+m.DataDir)
	allTheOwners("serve")
	asRoot("storage", "backup", "nightly")
	asRoot(m.migration(onSQLite)...)
	m.use(onSQLite)
	asRoot("storage", "bump-revision")
	check(t, os.RemoveAll(m.DataDir))
	asRoot("storage", "restore", "nightly")

	runIn(t, home, "chown", "-R", "root:", m.DataDir)
	m.Options.Env = nil
	check(t, m.Start())
}
