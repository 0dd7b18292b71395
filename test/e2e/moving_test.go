package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	onEmbedded = "{use: storage-etcd}"
	onMemory   = "{use: storage-memory}"
	onSQLite   = "{use: storage-sqlite}"
)

func onExternal(etcd *harness.Etcd) string {
	return fmt.Sprintf("{use: storage-etcd, config: {endpoints: [%q]}}", etcd.URL)
}

// movable is a server with a Secret and an Event, whose storage setting changes during the test.
type movable struct {
	*harness.Bulkhead
	t      *testing.T
	secret *corev1.Secret
}

func startMovable(t *testing.T, storage string) *movable {
	m := &movable{Bulkhead: harness.StartBulkhead(t, harness.Options{Set: []string{"plugins.storage=" + storage}}), t: t}
	client := m.Client(harness.Admin).CoreV1()
	event := &corev1.Event{ObjectMeta: named("moved"), InvolvedObject: corev1.ObjectReference{Namespace: namespace}}
	_, err := client.Events(namespace).Create(bounded(t), event, metav1.CreateOptions{})
	check(t, err)
	m.writeSecret("first")
	return m
}

func (m *movable) use(storage string) { m.Options.Set = []string{"plugins.storage=" + storage} }

// writeSecret replaces the Secret with a new one.
func (m *movable) writeSecret(name string) {
	secrets := m.Client(harness.Admin).CoreV1().Secrets(namespace)
	if m.secret != nil {
		check(m.t, secrets.Delete(bounded(m.t), m.secret.Name, metav1.DeleteOptions{}))
	}
	var err error
	m.secret, err = secrets.Create(bounded(m.t), &corev1.Secret{ObjectMeta: named(name), Data: map[string][]byte{"key": {0, 0xff}}}, metav1.CreateOptions{})
	check(m.t, err)
}

func (m *movable) run(exitCode int, args []string, want ...string) string {
	m.t.Helper()
	result, err := m.Run(args...)
	check(m.t, err)
	output := result.Stdout + result.Stderr
	if result.ExitCode != exitCode {
		m.t.Fatalf("bulkhead %s: exit code %d, want %d:\n%s", args, result.ExitCode, exitCode, output)
	}
	wantContains(m.t, output, want...)
	return output
}

func (m *movable) migration(storage string, flags ...string) []string {
	file := filepath.Join(m.t.TempDir(), "to.yaml")
	check(m.t, os.WriteFile(file, []byte("plugins: {storage: "+storage+"}\n"), 0o600))
	return append([]string{"storage", "migrate", "--to", file}, flags...)
}

// serve starts on a store that must hold the Secret alone, and end a watch from the resourceVersion seen.
func (m *movable) serve(storage, seen string) {
	m.t.Helper()
	m.use(storage)
	check(m.t, m.Start())
	ctx, client := bounded(m.t), m.Client(harness.Admin).CoreV1()
	_, err := client.Events(namespace).Get(ctx, "moved", metav1.GetOptions{})
	check(m.t, err)
	list, err := client.Secrets(namespace).List(ctx, metav1.ListOptions{})
	check(m.t, err)
	if len(list.Items) != 1 {
		m.t.Fatalf("on %s the Secrets are %v", storage, list.Items)
	}
	found := &list.Items[0]
	now, _ := strconv.ParseInt(found.ResourceVersion, 10, 64)
	if before, _ := strconv.ParseInt(seen, 10, 64); now <= before {
		m.t.Errorf("on %s the resourceVersion went from %d to %d", storage, before, now)
	}
	m.secret.ResourceVersion = found.ResourceVersion
	if !equality.Semantic.DeepEqual(found.ObjectMeta, m.secret.ObjectMeta) || !equality.Semantic.DeepEqual(found.Data, m.secret.Data) {
		m.t.Errorf("on %s the Secret is %v, want %v", storage, found, m.secret)
	}
	m.wantExpired(seen)
}

func (m *movable) wantExpired(seen string) {
	m.t.Helper()
	secrets := m.Client(harness.Admin).CoreV1().Secrets(namespace)
	watcher, err := secrets.Watch(bounded(m.t), metav1.ListOptions{ResourceVersion: seen})
	if err == nil {
		defer watcher.Stop()
		if event := <-watcher.ResultChan(); event.Type == watch.Error {
			err = apierrors.FromObject(event.Object)
		}
	}
	if !apierrors.IsResourceExpired(err) {
		m.t.Errorf("on %s a watch from %s gave %v, want 410", m.Options.Set, seen, err)
	}
}

func TestMigrateThereAndBack_Slow(t *testing.T) {
	t.Parallel()
	m := startMovable(t, onEmbedded)
	m.run(1, m.migration(onSQLite), "is in use by another bulkhead")
	check(t, m.Stop())
	m.run(1, []string{"storage", "migrate"}, "--to FILE is required")
	m.run(1, m.migration(onEmbedded), "source and target are both")
	m.run(1, m.migration(onMemory), "the target", "keeps nothing")
	m.run(1, m.migration("{use: storage-sqlite, config: {paht: x}}"), "the target", "paht")
	m.use(onSQLite)
	m.run(1, []string{"serve"}, "holds the data of storage-etcd", "bulkhead storage migrate --data-dir "+m.DataDir)

	m.use(onEmbedded)
	m.run(0, m.migration(onSQLite), "copied ", "compared ", "migrated to storage-sqlite")
	m.run(1, m.migration(onSQLite), "already in storage-sqlite")
	m.run(1, []string{"serve"}, "stale since a migration")
	m.run(1, []string{"storage", "backup", "stale.backup"}, "stale since a migration")
	m.serve(onSQLite, m.secret.ResourceVersion)
	m.writeSecret("second")
	check(t, m.Stop())

	m.run(1, m.migration(onEmbedded), "already holds data", "--replace-stale")
	m.run(0, m.migration(onEmbedded, "--replace-stale"), "cleared ")
	m.run(1, []string{"serve"}, "stale since a migration")
	m.serve(onEmbedded, m.secret.ResourceVersion)
}

func TestMigrateAndRestoreWithPostgres_Slow(t *testing.T) {
	t.Parallel()
	database := postgrestest.Start(t)
	newDatabase := func() string {
		settings, err := harness.UsePostgres(database)
		check(t, err)
		return strings.TrimPrefix(settings[0], "plugins.storage=")
	}
	first, second, file := newDatabase(), newDatabase(), filepath.Join(t.TempDir(), "postgres.backup")
	m := startMovable(t, onSQLite)
	check(t, m.Stop())
	m.run(0, m.migration(first))
	m.serve(first, m.secret.ResourceVersion)
	m.run(0, []string{"storage", "backup", file})
	check(t, m.Stop())
	m.run(1, m.migration(first), "source and target are both")

	m.use(second)
	m.run(1, []string{"serve"}, "plugins.storage.config leads to")
	m.run(0, []string{"storage", "restore", file})
	m.run(0, m.migration(onEmbedded))
	m.serve(onEmbedded, m.secret.ResourceVersion)
}

func TestMigrateToExternalEtcd_Slow(t *testing.T) {
	t.Parallel()
	ctx, etcd := bounded(t), harness.StartEtcd(t)
	raw, external := rawClient(t, etcd), onExternal(etcd)
	m := startMovable(t, onEmbedded)
	check(t, m.Stop())

	advice := m.run(1, m.migration(external), "etcdutl snapshot restore --bump-revision N --mark-compacted")
	if all, err := raw.Get(ctx, "", clientv3.WithPrefix()); err != nil || all.Header.Revision != 1 {
		t.Fatalf("the refused target was written: %v, %v", all, err)
	}
	bump, err := strconv.ParseUint(regexp.MustCompile(`N = (\d+)`).FindStringSubmatch(advice + "N = 0")[1], 10, 64)
	check(t, err)
	check(t, etcd.BumpRevision(ctx, bump))

	// With the mark, a key that was in the way becomes what a run that was cut off has left.
	_, err = raw.Put(ctx, "/registry/secrets/default/other", "")
	check(t, err)
	m.run(1, m.migration(external, "--replace-stale"), "already holds data", "only for a store that this data directory was migrated from")
	_, err = raw.Put(ctx, "/registry/bulkhead/unfinished", `{"command":"migrate"}`)
	check(t, err)
	elsewhere, err := harness.Command{Program: "bulkhead", Args: []string{"serve", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir(), "--set", "plugins.storage=" + external}}.Run()
	check(t, err)
	wantContains(t, elsewhere.Stderr, "unfinished copy", "'bulkhead storage migrate' again")

	m.run(0, m.migration(external), "cleared 1 keys")
	m.run(1, []string{"serve"}, "leads to storage-etcd (the embedded etcd)", "stale since a migration")
	m.serve(external, m.secret.ResourceVersion)
	event, err := raw.Get(ctx, "/registry/events/default/moved")
	check(t, err)
	lease, err := raw.TimeToLive(ctx, clientv3.LeaseID(event.Kvs[0].Lease))
	check(t, err)
	if left := time.Duration(lease.TTL) * time.Second; left < 50*time.Minute || left > 65*time.Minute {
		t.Errorf("the Event has %s left, want about an hour", left)
	}
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	m := startMovable(t, onEmbedded)
	folder := t.TempDir()
	live, stopped, broken := filepath.Join(folder, "live"), filepath.Join(folder, "stopped"), filepath.Join(folder, "broken")
	m.run(0, []string{"storage", "backup", live}, "keys at revision")
	backedUp := m.secret
	m.writeSecret("later")
	later := m.secret
	check(t, m.Stop())
	m.run(0, []string{"storage", "backup", stopped}, "keys at revision")
	if info, err := os.Stat(live); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v, %v; want mode 0600", info, err)
	}
	m.run(1, []string{"storage", "restore", live}, "already holds data")

	m.use(onSQLite)
	content, err := os.ReadFile(live)
	check(t, err)
	flipped := slices.Clone(content)
	flipped[len(flipped)/2] ^= 1
	for _, damaged := range [][]byte{content[:len(content)-1], flipped} {
		check(t, os.WriteFile(broken, damaged, 0o600))
		m.run(1, []string{"storage", "restore", broken}, "corrupt", "nothing was written")
	}
	if _, err := os.Stat(filepath.Join(m.DataDir, "plugins", "storage-sqlite")); !os.IsNotExist(err) {
		t.Errorf("a refused restore made the backend's folder: %v", err)
	}

	m.run(0, []string{"storage", "restore", live}, "compared ", "to storage-sqlite")
	m.secret = backedUp
	m.serve(onSQLite, later.ResourceVersion)
	m.writeSecret("after-the-restore")
	seen := m.secret.ResourceVersion
	check(t, m.Stop())

	// A second restore must pass the revisions that the first handed out, too.
	check(t, os.RemoveAll(filepath.Join(m.DataDir, "plugins", "storage-etcd")))
	m.use(onEmbedded)
	m.run(0, []string{"storage", "restore", stopped})
	m.secret = later
	m.serve(onEmbedded, seen)
}

func TestMemoryIsBackedUpAndBindsNoDataDirectory_Slow(t *testing.T) {
	t.Parallel()
	m, file := startMovable(t, onMemory), filepath.Join(t.TempDir(), "memory.backup")
	m.run(0, []string{"storage", "backup", file})
	check(t, m.Stop())
	m.run(1, []string{"storage", "restore", file}, "keeps nothing")
	check(t, m.Start())
	check(t, m.Stop())
	m.use(onSQLite)
	m.run(0, []string{"config", "check"})
	m.run(0, []string{"storage", "restore", file})
	m.serve(onSQLite, m.secret.ResourceVersion)
}

func TestBackupRouteIsAuthorizedAndUntimed(t *testing.T) {
	t.Parallel()
	ctx, server := bounded(t), harness.StartBulkhead(t, harness.Options{})
	rbac := server.Client(harness.Admin).RbacV1()
	for user, rule := range map[harness.User]rbacv1.PolicyRule{
		harness.Carol: {NonResourceURLs: []string{"*"}, Verbs: []string{"get"}},
		harness.Dave:  {NonResourceURLs: []string{"/bulkhead/v1/backup"}, Verbs: []string{"post"}},
	} {
		name := string(user)
		_, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: named(name), Rules: []rbacv1.PolicyRule{
			rule, {APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"list"}},
		}}, metav1.CreateOptions{})
		check(t, err)
		_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: named(name), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name}},
		}, metav1.CreateOptions{})
		check(t, err)
	}
	// Any other route would fail within so short a timeout.
	ask := func(user harness.User, method string) (code int, body string) {
		content, _ := server.Client(user).CoreV1().RESTClient().Verb(method).AbsPath("/bulkhead/v1/backup").Param("timeout", "1ns").Do(ctx).StatusCode(&code).Raw()
		return code, string(content)
	}
	eventually(t, "the granted user gets a backup", func() bool {
		_, body := ask(harness.Dave, http.MethodPost)
		return strings.HasPrefix(body, "BULKHEAD-BACKUP\n")
	})
	eventually(t, "the right to get every path yields none", func() bool {
		code, _ := ask(harness.Carol, http.MethodGet)
		return code == http.StatusMethodNotAllowed
	})
	for _, user := range []harness.User{harness.Carol, harness.Nobody, harness.Anonymous} {
		if code, _ := ask(user, http.MethodPost); code != http.StatusForbidden {
			t.Errorf("%s got %d, want 403", user, code)
		}
	}
}
