package e2e

import (
	"errors"
	"net/http"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// The store is in memory, so a repair that restarted its plugin would end the server.
func TestLivezFailsOnlyWhileTempCannotBeRepaired(t *testing.T) {
	t.Parallel()
	temp := harness.ShortTempDir(t)
	server := harness.StartBulkhead(t, harness.Options{Env: []string{"TMPDIR=" + temp}, Set: harness.UseStorage(t, "storage-memory")})
	awaitLivez := func(want int) (body string) {
		eventually(t, "/livez to change", func() bool {
			var code int
			code, _, body = exchange(t, server.Config(harness.Anonymous), http.MethodGet, "/livez?exclude=etcd")
			return code == want
		})
		return body
	}
	awaitLivez(http.StatusOK)

	eventually(t, "a file to take TMPDIR's place", func() bool {
		return errors.Join(os.RemoveAll(temp), os.WriteFile(temp, nil, 0o600)) == nil
	})
	wantContains(t, awaitLivez(http.StatusInternalServerError), "[-]plugin-sockets failed: they were removed from TMPDIR")
	_, _, reason := exchange(t, server.Config(harness.Admin), http.MethodGet, "/livez/plugin-sockets")
	wantContains(t, reason, temp, "not a directory")
	wantContains(t, server.Log(), "no plugin can be restarted")

	check(t, os.Remove(temp))
	awaitLivez(http.StatusOK)
	pids, err := server.PluginPIDs()
	check(t, err)
	kill(t, pids["allocator-bitmap"])
	service := &corev1.Service{ObjectMeta: named("after"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	eventually(t, "the new allocator to reach storage", func() bool {
		_, err := server.Client(harness.Admin).CoreV1().Services("default").Create(bounded(t), service, metav1.CreateOptions{})
		return err == nil
	})
}
