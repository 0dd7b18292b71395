package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/faults/disk"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	heavyRoles, roleBytes = 100, 200 << 10
	// slowRead is how long it takes to read them all once.
	slowRead = 100 * time.Second
)

// startSlowly has a slow disk stand in for a large store. The embedded etcd reads all of it before
// its plugin has started. With SQLite it is the host that waits, for its cache of roles.
func startSlowly(t *testing.T, setup setups.Setup, _ uint64) {
	m := boot(t, setup, disk.Mount(t))
	admin := m.Client(harness.Admin)
	for i := range heavyRoles {
		_, err := admin.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint("heavy-", i), Annotations: map[string]string{"padding": strings.Repeat("x", roleBytes)},
		}}, metav1.CreateOptions{})
		m.must(err)
	}
	m.must(m.Stop())
	m.must(m.disk.Cut(disk.Everything))
	m.disk.SlowReads(slowRead / (heavyRoles * roleBytes))

	began, before := time.Now(), len(m.Log())
	started := make(chan error, 1)
	go func() { started <- m.Start() }()
	want := map[setups.Store]string{setups.EmbeddedEtcd: "is loading its data", setups.SQLite: "the caches"}[setup.Store]
	logged := map[setups.Store]string{setups.EmbeddedEtcd: "storage: plugin is ", setups.SQLite: want}[setup.Store]
	// The log first tells of a step 10 s into it, and then every 30 s.
	for strings.Count(m.Log()[before:], logged) < 3 {
		select {
		case err := <-started:
			t.Fatalf("the start ended after %s, with %v", time.Since(began), err)
		case <-time.After(10 * poll):
		}
	}
	_, liveErr := admin.Discovery().RESTClient().Get().AbsPath("/livez").Param("exclude", "etcd").DoRaw(t.Context())
	status, statusErr := m.Bulkhead.Run("status")
	m.disk.SlowReads(0)
	m.must(<-started)
	m.must(liveErr)
	m.must(statusErr)

	log := m.Log()[before:]
	if !strings.Contains(status.Stdout, want) || strings.Contains(log, "ERROR") {
		t.Errorf("want %q in the status, and no error in the log:\n%s", want, status.Stdout+status.Stderr)
	}
	t.Log(log)
}
