package e2e

import (
	"net/http"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestAPathAloneRevealsAndChangesNothing(t *testing.T) {
	t.Parallel()
	const status, why = "/bulkhead/v1/status", "not valid YAML"
	r := startReloadable(t, "")
	everyPath := rbacv1.PolicyRule{NonResourceURLs: []string{"*"}, Verbs: []string{"*"}}
	grant(t, r.Endpoint, harness.Alice, everyPath,
		rbacv1.PolicyRule{APIGroups: []string{"bulkhead.io"}, Resources: []string{"settings"}, Verbs: []string{"update"}})
	grant(t, r.Endpoint, harness.Bob, everyPath)
	grant(t, r.Endpoint, harness.Carol, rbacv1.PolicyRule{NonResourceURLs: []string{status}, Verbs: []string{"get"}})
	eventually(t, "the last role grants", func() bool {
		code, _, _ := exchange(t, r.Config(harness.Carol), http.MethodGet, status)
		return code == http.StatusOK
	})

	for route, missing := range map[string]string{
		"backup": `cannot list resource \"*\"`, "compact": `cannot * resource \"*\"`, "reload": `cannot update resource \"settings\"`,
	} {
		code, _, body := exchange(t, r.Config(harness.Bob), http.MethodPost, "/bulkhead/v1/"+route)
		if code != http.StatusForbidden || !strings.Contains(body, missing) {
			t.Errorf("%s: got %d %s, want 403 and %s", route, code, body, missing)
		}
	}
	r.wantCode(harness.Alice, http.MethodPost, "/bulkhead/v1/reload", http.StatusOK)

	r.write("config.yaml", "{a")
	r.wantCode(harness.Alice, http.MethodPost, "/bulkhead/v1/reload", http.StatusUnprocessableEntity)
	for user, want := range map[harness.User][2]bool{harness.Alice: {true, true}, harness.Bob: {true, false}, harness.Carol: {}} {
		_, _, body := exchange(t, r.Config(user), http.MethodGet, status)
		if got := [2]bool{strings.Contains(body, "usedBytes"), strings.Contains(body, why)}; got != want {
			t.Errorf("%s sees the store's use and the reload's error: %v, want %v", user, got, want)
		}
	}
}
