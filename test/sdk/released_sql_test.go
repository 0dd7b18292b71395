package sdk

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// The released plugin goes on beside today's, which upgrades the tables only once that has gone.
func TestReleasedPostgreSQLTablesAreUpgraded(t *testing.T) {
	t.Parallel()
	database := postgrestest.Start(t)
	dsn, err := database.NewDatabase()
	check(t, err)
	plugins := buildReleased(t, "plugins/storage-postgres")
	check(t, os.Rename(filepath.Join(plugins, "bulkhead-storage-postgres"), filepath.Join(plugins, "bulkhead-old")))
	use := func(plugin, compaction string) []string {
		return []string{"pluginDir=" + strconv.Quote(plugins),
			"plugins.storage={use: " + plugin + ", config: {compactionInterval: " + compaction + ", dsn: " + strconv.Quote(dsn) + "}}"}
	}
	create := func(b *harness.Bulkhead, name string) (*corev1.ConfigMap, error) {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"name": name}}
		return b.Client(harness.Admin).CoreV1().ConfigMaps("default").Create(t.Context(), object, metav1.CreateOptions{})
	}
	old := harness.StartBulkhead(t, harness.Options{Set: use("old", "0s")})
	first, err := create(old, "first")
	check(t, err)
	second, err := create(old, "second")
	check(t, err)
	restore := database.Dump(t, dsn)

	b := harness.StartBulkhead(t, harness.Options{Set: use("storage-postgres", "0s"), KeysOf: old})
	maps := b.Client(harness.Admin).CoreV1().ConfigMaps("default")
	_, err = maps.Update(t.Context(), first, metav1.UpdateOptions{})
	check(t, err)
	_, err = create(b, "lost")
	check(t, err)
	watcher, err := maps.Watch(t.Context(), metav1.ListOptions{
		ResourceVersion: first.ResourceVersion, FieldSelector: "metadata.name=second", TimeoutSeconds: new(int64(60)),
	})
	check(t, err)
	event := <-watcher.ResultChan()
	if got, ok := event.Object.(*corev1.ConfigMap); !ok || got.ResourceVersion != second.ResourceVersion {
		t.Errorf("the history from before the upgrade gave %+v", event)
	}
	watcher.Stop()

	// Both kinds compact while both write.
	compactors := []*harness.Bulkhead{
		harness.StartBulkhead(t, harness.Options{Set: use("old", "300ms"), KeysOf: old}),
		harness.StartBulkhead(t, harness.Options{Set: use("storage-postgres", "200ms"), KeysOf: old}),
	}
	hosts := []*harness.Bulkhead{old, b}
	for i := range 60 {
		writer, reader := hosts[i%2], hosts[1-i%2].Client(harness.Admin).CoreV1().ConfigMaps("default")
		made, err := create(writer, fmt.Sprint("passing-", i%3))
		check(t, err)
		listed, err := reader.List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + made.Name})
		if check(t, err); len(listed.Items) != 1 || listed.Items[0].ResourceVersion != made.ResourceVersion {
			t.Fatalf("the other host lists %v after the write of %v", listed.Items, made)
		}
		check(t, reader.Delete(t.Context(), made.Name, metav1.DeleteOptions{}))
	}
	ask := func(query string) string {
		answer, err := database.SQLIn(dsn, query)
		check(t, err)
		return answer
	}
	await(t, "^1\\|t\\|0$", func() string {
		return ask(`SELECT schema_version, swept > 120, (SELECT count(*) FROM bulkhead_log WHERE key LIKE '%passing%')
			FROM bulkhead_meta`)
	})
	for _, host := range append(compactors, old) {
		host.Kill()
	}
	await(t, "^2$", func() string {
		_, err := create(b, fmt.Sprint("after-", time.Now().UnixNano()))
		check(t, err)
		return ask("SELECT schema_version FROM bulkhead_meta")
	})
	if strings.Contains(b.Log(), "gone back in time") {
		t.Error("the upgrade was taken for a rewind")
	}
	if err := old.Start(); err == nil || !strings.Contains(err.Error()+old.Log(), "run a newer plugin") {
		t.Errorf("the start of a released plugin after the upgrade gave %v", err)
	}

	listed, err := maps.List(t.Context(), metav1.ListOptions{})
	check(t, err)
	watcher, err = maps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: listed.ResourceVersion, TimeoutSeconds: new(int64(60))})
	check(t, err)
	defer watcher.Stop()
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
