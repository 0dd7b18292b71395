package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestAuditLogRotatesAndReloads(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	r.write("policy.yaml", "\ufeffapiVersion: audit.k8s.io/v1\r\nkind: Policy\r\nrules: [{level: Request, users: [admin]}]\r\n")
	const settings = "audit: {policyFile: policy.yaml, path: logs/audit.log, maxSizeMB: 1, maxBackups: 2, compress: true}"
	r.reload(settings)
	log := r.path("logs/audit.log")
	holds := func(text string) func() bool {
		return func() bool {
			content, _ := os.ReadFile(log) // It is missing in the middle of a rotation.
			return strings.Contains(string(content), text)
		}
	}

	large := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "large-"}, Data: map[string]string{"a": strings.Repeat("x\n", 200_000)}}
	for range 5 {
		_, err := r.Client(harness.Admin).CoreV1().ConfigMaps(namespace).Create(bounded(t), large, metav1.CreateOptions{})
		check(t, err)
	}
	eventually(t, "two compressed files are kept", func() bool {
		old, _ := filepath.Glob(r.path("logs/audit-*")) // The pattern is well formed.
		return len(old) == 2 && strings.HasSuffix(old[0], ".gz") && strings.HasSuffix(old[1], ".gz")
	})

	check(t, os.Rename(log, r.path("moved.log")))
	r.reload(settings)
	r.wantCode(harness.Admin, http.MethodGet, "/version?after-the-move", http.StatusOK)
	eventually(t, "a new file has the event", holds("after-the-move"))
	r.rejects("audit: {policyFile: policy.yaml, path: policy.yaml/audit.log}", "not a directory")
	r.wantCode(harness.Admin, http.MethodGet, "/version?after-the-rejection", http.StatusOK)
	eventually(t, "the file has the event", holds("after-the-rejection"))
	r.reload("audit: {policyFile: policy.yaml, path: '-'}")
	r.wantCode(harness.Admin, http.MethodGet, "/version?on-the-terminal", http.StatusOK)
	eventually(t, "standard output has the event", func() bool { return strings.Contains(r.Log(), "on-the-terminal") })

	content, err := os.ReadFile(log)
	check(t, err)
	for line := range strings.Lines(string(content)) {
		if !json.Valid([]byte(line)) || strings.Contains(line, harness.Admin.Token()) {
			t.Errorf("bad line: %.200s", line)
		}
	}
	info, err := os.Stat(log)
	check(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("the log's mode is %s", info.Mode())
	}
}

func TestProfilesOfEveryProcess(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	get := func(path string, want int) string {
		t.Helper()
		code, _, body := exchange(t, r.Config(harness.Admin), http.MethodGet, "/debug/pprof/"+path)
		if code != want {
			t.Errorf("%s: %d %.200s, want %d", path, code, body, want)
		}
		return body
	}
	wantContains(t, get("goroutine?debug=1", http.StatusOK), "host/internal/server")
	for name := range r.plugins() {
		wantContains(t, get("plugins/"+name+"/goroutine?debug=1", http.StatusOK), "sdk/internal/pluginruntime")
	}
	const gzipMark = "\x1f\x8b"
	for path, start := range map[string]string{"heap?gc=1": gzipMark, "profile?seconds=1": gzipMark, "trace?seconds=0": "go 1."} {
		if body := get("plugins/storage/"+path, http.StatusOK); !strings.HasPrefix(body, start) {
			t.Errorf("%s starts with %.20q", path, body)
		}
	}
	wantContains(t, get("plugins/absent/heap", http.StatusNotFound), `no plugin called "absent"`)
	wantContains(t, get("plugins/storage/absent", http.StatusNotFound), `no profile called "absent"`)
	get("plugins/storage/profile?seconds=-1", http.StatusBadRequest)
	get("plugins/storage/heap?seconds=1", http.StatusBadRequest)
	r.reload("profiling: false")
	get("heap", http.StatusNotFound)
	get("plugins/storage/heap", http.StatusNotFound)
}
