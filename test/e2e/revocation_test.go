package e2e

import (
	"net/http"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// grant binds a role with these rules to the user, both under the user's name.
func grant(t *testing.T, server harness.Endpoint, user harness.User, rules ...rbacv1.PolicyRule) {
	t.Helper()
	rbac, name := server.Client(harness.Admin).RbacV1(), string(user)
	_, err := rbac.ClusterRoles().Create(bounded(t), &rbacv1.ClusterRole{ObjectMeta: named(name), Rules: rules}, metav1.CreateOptions{})
	check(t, err)
	_, err = rbac.ClusterRoleBindings().Create(bounded(t), &rbacv1.ClusterRoleBinding{
		ObjectMeta: named(name), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name}},
	}, metav1.CreateOptions{})
	check(t, err)
}

// A watch that the cacher serves stands still for seconds when that freezes. So the test of all that
// access control reads is that the cacher serves none of it, even while it serves others the same.
func TestAccessControlDoesNotReadThroughTheCacher(t *testing.T) {
	t.Parallel()
	s := startCached(t, "authentication.bootstrapTokens=true")
	grant(t, s.Endpoint, harness.Bob, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list"}})
	_, err := s.client.CoreV1().Secrets("kube-system").Create(s.ctx, &corev1.Secret{
		ObjectMeta: named("bootstrap-token-abcdef"), Type: corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{"token-id": "abcdef", "token-secret": "0123456789abcdef", "usage-bootstrap-authentication": "true"},
	}, metav1.CreateOptions{})
	check(t, err)
	code := func(user harness.User, path string, headers ...string) int {
		code, _, _ := exchange(t, s.Config(user), http.MethodGet, path, headers...)
		return code
	}
	// These start the informers that wait to be needed.
	if got := code(harness.Anonymous, "/api", "Authorization", "Bearer abcdef.0123456789abcdef"); got != http.StatusOK {
		t.Fatalf("a bootstrap token got %d", got)
	}
	if got := code(harness.Admin, "/api/v1/secrets", "Impersonate-User", "system:node:one", "Impersonate-Group", "system:nodes"); got != http.StatusForbidden {
		t.Fatalf("a node got %d", got)
	}
	eventually(t, "the binding grants", func() bool { return code(harness.Bob, "/api/v1/secrets") == http.StatusOK })

	bindings := s.client.RbacV1().ClusterRoleBindings()
	watcher, err := bindings.Watch(s.ctx, metav1.ListOptions{FieldSelector: "metadata.name=none"})
	check(t, err)
	defer watcher.Stop()
	eventually(t, "the cacher serves a client's watch of bindings", func() bool {
		return s.sum("bulkhead_cacher_watchers", `resource="clusterrolebindings.`) > 0
	})
	for _, resource := range []string{
		"roles.", "rolebindings.", "clusterroles.", `serviceaccounts"`, `secrets"`, `nodes"`, `pods"`, `persistentvolumes"`, `resourcequotas"`,
		"validatingwebhookconfigurations.", "mutatingwebhookconfigurations.", "validatingadmissionpolicies.", "validatingadmissionpolicybindings.",
	} {
		if count := s.sum("bulkhead_cacher_watchers", `resource="`+resource); count > 0 {
			t.Errorf("the cacher serves %v watches of %s", count, resource)
		}
	}

	cacher := s.pluginPID("cacher")
	check(t, syscall.Kill(cacher, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(cacher, syscall.SIGCONT) }() // The host may have replaced it.
	check(t, bindings.Delete(s.ctx, string(harness.Bob), metav1.DeleteOptions{}))
	eventually(t, "the binding no longer grants", func() bool { return code(harness.Bob, "/api/v1/secrets") == http.StatusForbidden })
}
