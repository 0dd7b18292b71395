package sdk

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// The released plugin writes schema 1, and is still running when today's takes the tables over.
func TestReleasedPostgreSQLTablesAreUpgraded(t *testing.T) {
	t.Parallel()
	database := postgrestest.Start(t)
	dsn, err := database.NewDatabase()
	check(t, err)
	plugins := buildReleased(t, "plugins/storage-postgres")
	check(t, os.Rename(filepath.Join(plugins, "bulkhead-storage-postgres"), filepath.Join(plugins, "bulkhead-old")))
	use := func(plugin string) []string {
		return []string{"pluginDir=" + strconv.Quote(plugins),
			"plugins.storage={use: " + plugin + ", config: {dsn: " + strconv.Quote(dsn) + "}}"}
	}
	create := func(b *harness.Bulkhead, name string) (*corev1.ConfigMap, error) {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"name": name}}
		return b.Client(harness.Admin).CoreV1().ConfigMaps("default").Create(t.Context(), object, metav1.CreateOptions{})
	}
	old := harness.StartBulkhead(t, harness.Options{Set: use("old")})
	first, err := create(old, "first")
	check(t, err)
	second, err := create(old, "second")
	check(t, err)
	restore := database.Dump(t, dsn)

	b := harness.StartBulkhead(t, harness.Options{Set: use("storage-postgres"), KeysOf: old})
	maps := b.Client(harness.Admin).CoreV1().ConfigMaps("default")
	_, err = maps.Update(t.Context(), first, metav1.UpdateOptions{})
	check(t, err)
	_, err = create(b, "lost")
	check(t, err)
	watcher, err := maps.Watch(t.Context(), metav1.ListOptions{
		ResourceVersion: first.ResourceVersion, FieldSelector: "metadata.name=second", TimeoutSeconds: new(int64(60)),
	})
	check(t, err)
	defer watcher.Stop()
	event := <-watcher.ResultChan()
	if got, ok := event.Object.(*corev1.ConfigMap); !ok || got.ResourceVersion != second.ResourceVersion {
		t.Errorf("the history from before the upgrade gave %+v", event)
	}
	if _, err := create(old, "refused"); err == nil || !strings.Contains(err.Error(), "run a newer plugin") {
		t.Errorf("a write through the released plugin gave %v", err)
	}
	old.Kill()

	restore()
	if _, err := maps.Get(t.Context(), "lost", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("with the dump of schema 1 back, a later object gives %v", err)
	}
	if event := <-watcher.ResultChan(); !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Errorf("the watch gave %+v, want 410", event)
	}
	second.Data["name"] = "changed"
	_, err = maps.Update(t.Context(), second, metav1.UpdateOptions{})
	check(t, err)
}
