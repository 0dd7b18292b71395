package e2e

import (
	"encoding/hex"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// RBAC names have no limit. These agree far beyond what an index of PostgreSQL holds, and do not compress.
func TestLongNamesReachPostgreSQL_Slow(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	m, file := startMovable(t, onEmbedded), filepath.Join(t.TempDir(), "nightly")
	var names []string
	create := func(end string) {
		t.Helper()
		role := &rbacv1.Role{ObjectMeta: named(hex.EncodeToString(noise) + end)}
		_, err := m.Client(harness.Admin).RbacV1().Roles(namespace).Create(bounded(t), role, metav1.CreateOptions{})
		check(t, err)
		names = append(names, role.Name)
	}
	for _, end := range []string{"", "a", "b", "c", "d"} {
		create(end)
	}
	m.run(0, []string{"storage", "backup", file})
	check(t, m.Stop())

	m.run(0, m.migration(storageOf(t, "storage-postgres")), "compared ")
	check(t, os.Remove(filepath.Join(m.DataDir, "bulkhead.json")))
	m.use(storageOf(t, "storage-postgres"))
	m.run(0, []string{"storage", "restore", file})
	check(t, m.Start())

	create("e")
	roles := m.Client(harness.Admin).RbacV1().Roles(namespace)
	check(t, roles.Delete(bounded(t), names[2], metav1.DeleteOptions{}))
	var listed []string
	for options := (metav1.ListOptions{Limit: 2}); len(listed) <= len(names); {
		page, err := roles.List(bounded(t), options)
		check(t, err)
		for _, role := range page.Items {
			listed = append(listed, role.Name)
		}
		if options.Continue = page.Continue; page.Continue == "" {
			break
		}
	}
	if want := slices.Delete(names, 2, 3); !slices.Equal(listed, want) {
		t.Errorf("the pages hold %d roles, want %d in the order of their names", len(listed), len(want))
	}
}
