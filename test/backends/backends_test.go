// Package backends runs a real Bulkhead on each storage plugin, and on the configs in examples/.
package backends

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clientv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// timeout bounds every wait. Only a failing test spends it.
const timeout = 2 * time.Minute

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configMaps(server *harness.Bulkhead) clientv1.ConfigMapInterface {
	return server.Client(harness.Admin).CoreV1().ConfigMaps(metav1.NamespaceDefault)
}

// create repeats a write whose outcome a fault has left unknown.
func create(t *testing.T, server *harness.Bulkhead, name string) {
	t.Helper()
	for ctx := bounded(t); ; {
		_, err := configMaps(server).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if err == nil || apierrors.IsAlreadyExists(err) {
			return
		} else if !apierrors.IsTimeout(err) {
			t.Fatal(err)
		}
	}
}

// follow opens one watch. The result checks that its next event is the creation of name.
func follow(t *testing.T, server *harness.Bulkhead) (expect func(name string)) {
	events, err := configMaps(server).Watch(bounded(t), metav1.ListOptions{FieldSelector: "metadata.name!=kube-root-ca.crt"})
	check(t, err)
	t.Cleanup(events.Stop)
	return func(name string) {
		t.Helper()
		event := <-events.ResultChan()
		if object, ok := event.Object.(*corev1.ConfigMap); !ok || event.Type != watch.Added || object.Name != name {
			t.Fatalf("got event %+v, want the creation of %s", event, name)
		}
	}
}

func killPlugin(t *testing.T, server *harness.Bulkhead, plugin string) {
	t.Helper()
	pids, err := server.PluginPIDs()
	if err != nil || pids[plugin] == 0 {
		t.Fatalf("found no process of %s among %v: %v", plugin, pids, err)
	}
	check(t, syscall.Kill(pids[plugin], syscall.SIGKILL))
}

func TestSQLBackendsOutliveKills(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"storage-sqlite", "storage-postgres"} {
		t.Run(backend, func(t *testing.T) {
			// Without the cacher, the watch is the backend's own.
			server := harness.StartBulkhead(t, harness.Options{Set: append(harness.UseStorage(t, backend), "plugins.cacher.enabled=false")})
			expect := follow(t, server)
			names := []string{"before", "after-the-kill"}
			create(t, server, names[0])
			killPlugin(t, server, backend)
			create(t, server, names[1])
			for _, name := range names {
				expect(name)
			}

			server.Kill()
			check(t, server.Start())
			for _, name := range names {
				_, err := configMaps(server).Get(bounded(t), name, metav1.GetOptions{})
				check(t, err)
			}
		})
	}
}

func TestHostExitsWhenMemoryIsLost(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{Set: harness.UseStorage(t, "storage-memory")})
	create(t, server, "lost")
	follow(t, server)
	killPlugin(t, server, "storage-memory")
	code, err := server.ExitCode()
	check(t, err)
	lines := strings.Split(strings.TrimSpace(server.Log()), "\n")
	if last := lines[len(lines)-1]; code == 0 || !strings.Contains(last, "the data is gone") {
		t.Errorf("the host exited with status %d, and its last words were %q", code, last)
	}
	check(t, server.Start())
	if _, err := configMaps(server).Get(bounded(t), "lost", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the next start should be empty, but reading gave %v", err)
	}
}

func TestReloadOfStorage(t *testing.T) {
	t.Parallel()
	for backend, want := range map[string]string{
		"storage-sqlite":   "replaced plugin storage",
		"storage-postgres": "replaced plugin storage",
		"storage-memory":   "but the data is in the memory of process",
	} {
		t.Run(backend, func(t *testing.T) {
			const settings = "plugins: {storage: {use: %s, config: {compactionInterval: %s}}}"
			dir := t.TempDir()
			file := write(t, dir, "config.yaml", fmt.Sprintf(settings, backend, "5m"))
			server := harness.StartBulkhead(t, harness.Options{Set: harness.UseStorage(t, backend), Args: []string{"--config", file}})
			expect := follow(t, server)
			create(t, server, "before")

			write(t, dir, "config.yaml", fmt.Sprintf(settings, backend, "6m"))
			result, err := server.Run("reload")
			check(t, err)
			if !strings.Contains(result.Stdout+result.Stderr, want) || (result.ExitCode != 0) != (backend == "storage-memory") {
				t.Errorf("the reload gave %+v, want %q", result, want)
			}
			create(t, server, "after")
			expect("before")
			expect("after")
			_, err = configMaps(server).Get(bounded(t), "before", metav1.GetOptions{})
			check(t, err)
		})
	}
}

func TestMigrationThroughPostgres(t *testing.T) {
	t.Parallel()
	const sqlite = "plugins.storage={use: storage-sqlite}"
	postgres := harness.UseStorage(t, "storage-postgres")[0]
	server := harness.StartBulkhead(t, harness.Options{})
	create(t, server, "kept")
	first, err := configMaps(server).Get(bounded(t), "kept", metav1.GetOptions{})
	check(t, err)
	for _, target := range []string{postgres, sqlite} {
		check(t, server.Stop())
		file := write(t, t.TempDir(), "target.yaml", "plugins:\n  storage: "+strings.TrimPrefix(target, "plugins.storage="))
		if result, err := server.Run("storage", "migrate", "--to", file); err != nil || result.ExitCode != 0 {
			t.Fatalf("migrating: %+v, %v", result, err)
		}
		server.Options.Set = []string{target}
		check(t, server.Start())
		if found, err := configMaps(server).Get(bounded(t), "kept", metav1.GetOptions{}); err != nil || found.UID != first.UID {
			t.Fatalf("after the migration: %v, %v", found, err)
		}
	}
}
