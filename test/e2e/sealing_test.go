package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// exposed is in every Secret of these tests. In testdata/released, each secrets-*.tar.gz has the first
// release's data directory, without its keys, and its backup. It had made 40, changed one and deleted two.
const (
	exposed         = "hunter2"
	releasedSecrets = 38
	scrubbed        = "history of them in the clear is gone"
)

// exposing lists the files at or below path that hold a Secret's value.
func exposing(t *testing.T, path string) (files []string) {
	check(t, filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(exposed)) {
			files = append(files, path)
		}
		return err
	}))
	return files
}

func wantNoneExposing(t *testing.T, path string) {
	t.Helper()
	if files := exposing(t, path); len(files) > 0 {
		t.Errorf("a Secret's value is in %v", files)
	}
}

func wantSecrets(t *testing.T, b *harness.Bulkhead, count int) {
	t.Helper()
	listed, err := b.Client(harness.Admin).CoreV1().Secrets("default").List(bounded(t), metav1.ListOptions{LabelSelector: "!other"})
	check(t, err)
	for _, secret := range listed.Items {
		wantContains(t, string(secret.Data["password"]), exposed)
	}
	if len(listed.Items) != count {
		t.Errorf("there are %d Secrets, want %d", len(listed.Items), count)
	}
}

func createSecrets(t *testing.T, b *harness.Bulkhead, count int, owners ...metav1.OwnerReference) {
	for i := range count {
		_, err := b.Client(harness.Admin).CoreV1().Secrets("default").Create(bounded(t), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("s", i), OwnerReferences: owners},
			StringData: map[string]string{"password": strings.Repeat(exposed, 1+i)},
		}, metav1.CreateOptions{})
		check(t, err)
	}
}

func awaitScrub(t *testing.T, b *harness.Bulkhead) {
	eventually(t, "the history is gone", func() bool { return strings.Contains(b.Log(), scrubbed) })
}

func TestSecretsAreSealedByDefaultAndStillCollected(t *testing.T) {
	t.Parallel()
	b := harness.StartBulkhead(t, harness.Options{Controllers: true})
	core := b.Client(harness.Admin).CoreV1()
	owner, err := core.ConfigMaps("default").Create(bounded(t), &corev1.ConfigMap{ObjectMeta: named("owner")}, metav1.CreateOptions{})
	check(t, err)
	createSecrets(t, b, 2, metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID})
	wantSecrets(t, b, 2)
	check(t, core.ConfigMaps("default").Delete(bounded(t), owner.Name, metav1.DeleteOptions{}))
	eventually(t, "the Secret is collected", func() bool {
		_, err := core.Secrets("default").Get(bounded(t), "s1", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	check(t, b.Stop())
	wantNoneExposing(t, b.DataDir)
}

func TestAReleasedStoreIsSealed_Slow(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"storage-etcd", "storage-sqlite"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			home := t.TempDir()
			unpackReleased(t, "secrets-"+backend, home)
			data := filepath.Join(home, "data")
			if len(exposing(t, data)) == 0 {
				t.Fatal("the released store exposes nothing")
			}
			b := harness.StartBulkhead(t, harness.Options{DataDir: data, Set: []string{"plugins.storage.use=" + backend}})
			awaitScrub(t, b)
			b.Kill()
			wantNoneExposing(t, data)
			check(t, b.Start())
			wantSecrets(t, b, releasedSecrets)
		})
	}
}

func TestCopiesOfReleasedDataAreSealed_Slow(t *testing.T) {
	t.Parallel()
	home, storage := t.TempDir(), "plugins.storage.use=storage-sqlite"
	unpackReleased(t, "secrets-storage-sqlite", home)
	run := func(args ...string) {
		result, err := harness.Command{Program: "bulkhead", Dir: home, Args: append(args, "--set", storage)}.Run()
		if check(t, err); result.ExitCode != 0 {
			t.Fatalf("%s: %+v", args, result)
		}
	}
	run("storage", "backup", "new-backup", "--data-dir", "data")
	wantNoneExposing(t, filepath.Join(home, "new-backup"))
	for _, backup := range []string{"backup", "new-backup"} {
		data := filepath.Join(home, "from-"+backup)
		run("storage", "restore", backup, "--data-dir", data)
		wantNoneExposing(t, data)
		wantSecrets(t, harness.StartBulkhead(t, harness.Options{DataDir: data, Set: []string{storage}}), releasedSecrets)
	}
}

func TestSecretsThatWereInTheClearLeaveNoTrace_Slow(t *testing.T) {
	t.Parallel()
	sealLater := func(t *testing.T, storage []string, exposure func(*harness.Bulkhead) []string) {
		b := harness.StartBulkhead(t, harness.Options{Set: append([]string{"encryption.sealSecrets=never"}, storage...)})
		createSecrets(t, b, 100)
		check(t, b.Stop())
		if len(exposure(b)) == 0 {
			t.Fatal("nothing is exposed to begin with")
		}
		b.Options.Set = storage
		check(t, b.Start())
		awaitScrub(t, b)
		wantSecrets(t, b, 100)
		if files := exposure(b); len(files) > 0 {
			t.Errorf("a Secret's value is in %v", files)
		}
	}
	t.Run("storage-sqlite", func(t *testing.T) {
		t.Parallel()
		sealLater(t, harness.UseStorage(t, "storage-sqlite"), func(b *harness.Bulkhead) []string { return exposing(t, b.DataDir) })
	})
	t.Run("storage-postgres", func(t *testing.T) {
		t.Parallel()
		database := postgrestest.Start(t)
		dsn, err := database.NewDatabase()
		check(t, err)
		ask := func(statement string) string {
			answer, err := database.SQLIn(dsn, statement)
			check(t, err)
			return answer
		}
		storage := []string{fmt.Sprintf("plugins.storage={use: storage-postgres, config: {dsn: %q}}", dsn)}
		sealLater(t, storage, func(*harness.Bulkhead) []string {
			ask("CHECKPOINT")
			// These are the tables' own files, with their dead rows and their TOAST.
			return strings.Fields(ask(`SELECT c.relname FROM pg_class c JOIN pg_class t ON c.oid IN (t.oid, t.reltoastrelid)
				WHERE t.relname LIKE 'bulkhead%' AND position('` + exposed + `' IN pg_read_binary_file(pg_relation_filepath(c.oid))) > 0`))
		})
	})
}
