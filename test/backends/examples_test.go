package backends

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func boot(t *testing.T, example string, settings ...string) *harness.Bulkhead {
	t.Helper()
	return bootIn(t, "", example, settings...)
}

func bootIn(t *testing.T, dataDir, example string, settings ...string) *harness.Bulkhead {
	t.Helper()
	root, err := harness.Root()
	check(t, err)
	return harness.StartBulkhead(t, harness.Options{Args: []string{"--config", filepath.Join(root, "examples", example)}, Set: settings, Controllers: true, DataDir: dataDir})
}

func wantPlugins(t *testing.T, server *harness.Bulkhead, want ...string) {
	t.Helper()
	pids, err := server.PluginPIDs()
	if got := slices.Sorted(maps.Keys(pids)); err != nil || !slices.Equal(got, want) {
		t.Errorf("the plugins are %v (%v), want %v", got, err, want)
	}
}

func kubectl(t *testing.T, server *harness.Bulkhead, input string, args ...string) string {
	t.Helper()
	command := server.Kubectl(args...)
	command.Stdin = input
	result, err := command.Run()
	if err != nil || result.ExitCode != 0 {
		t.Fatalf("kubectl %s: %+v, %v", args[0], result, err)
	}
	return strings.TrimSpace(result.Stdout)
}

func TestSmallestExample(t *testing.T) {
	t.Parallel()
	server := boot(t, "smallest.yaml")
	wantPlugins(t, server, "storage-etcd")
	expect := follow(t, server)
	create(t, server, "served")
	expect("served")
}

const widgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Namespaced, names: {plural: widgets, kind: Widget},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`

func TestCRDsOnSQLiteExample(t *testing.T) {
	t.Parallel()
	server := boot(t, "crds-on-sqlite.yaml")
	wantPlugins(t, server, "cacher", "controllers", "flowcontrol", "storage-sqlite")
	kubectl(t, server, "---\n"+widgets, "create", "--validate=false", "-f", "-")
	kubectl(t, server, "", "wait", "--for=condition=Established", "--timeout=1m", "crd/widgets.example.com")
	kubectl(t, server, "", "create", "namespace", "team")
	kubectl(t, server, "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: one, namespace: team}}", "create", "--validate=false", "-f", "-")

	check(t, server.Stop())
	check(t, server.Start())
	if got := kubectl(t, server, "", "get", "widgets", "-A", "-o", "name"); got != "widget.example.com/one" {
		t.Errorf("after a restart the widgets are %q", got)
	}
	kubectl(t, server, "", "delete", "namespace", "team", "--timeout=1m")
	if got := kubectl(t, server, "", "get", "widgets", "-A", "-o", "name"); got != "" {
		t.Errorf("%s outlived its namespace", got)
	}
}

func TestTwoHostsOnPostgresExample(t *testing.T) {
	t.Parallel()
	database := postgrestest.Start(t)
	dsn, err := database.NewDatabase()
	check(t, err)
	settings := []string{
		"plugins.storage.config.dsnFile=" + strconv.Quote(write(t, t.TempDir(), "dsn", dsn+"\n")),
		"log.level=debug",
	}
	a := boot(t, "two-hosts-on-postgres.yaml", settings...)
	key, err := os.ReadFile(filepath.Join(a.DataDir, "pki", "cluster.key"))
	check(t, err)
	second := t.TempDir()
	check(t, os.Mkdir(filepath.Join(second, "pki"), 0o700))
	write(t, second, "pki/cluster.key", string(key))
	b := bootIn(t, second, "two-hosts-on-postgres.yaml", settings...)
	expectOnA, expectOnB := follow(t, a), follow(t, b)
	both := func(writer *harness.Bulkhead, name string) {
		t.Helper()
		create(t, writer, name)
		expectOnA(name)
		expectOnB(name)
	}
	both(a, "from-a")
	both(b, "from-b")
	database.Crash()
	check(t, database.Resume())
	both(a, "from-a-after-the-restart")
	both(b, "from-b-after-the-restart")

	kubectl(t, a, "", "create", "serviceaccount", "robot")
	review := "---\n{apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {token: " + kubectl(t, a, "", "create", "token", "robot") + "}}"
	if got := kubectl(t, b, review, "create", "--validate=false", "-f", "-", "-o", "jsonpath={.status.user.username}"); got != "system:serviceaccount:default:robot" {
		t.Errorf("one host takes the other's token for %q", got)
	}

	status, err := a.Run("status")
	check(t, err)
	if !strings.Contains(status.Stdout, "storage-postgres") || strings.Contains(status.Stdout+a.Log()+b.Log(), database.Password) {
		t.Errorf("the status lacks the plugin, or it or a log holds the password:\n%s", status.Stdout)
	}
}
