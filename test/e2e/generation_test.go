package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// The old settings know the token and grant it nothing. The new ones grant all, and don't know it.
func TestARequestIsAuthorizedByTheSettingsThatAuthenticatedIt(t *testing.T) {
	t.Parallel()
	asked, reloaded := make(chan struct{}, 10), make(chan struct{})
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked <- struct{}{}
		select {
		case <-reloaded:
		case <-t.Context().Done():
		}
		var review authenticationv1.TokenReview
		review.Status.Authenticated, review.Status.User.Username = true, "leaver"
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // The test fails if this does not arrive.
	}))
	t.Cleanup(webhook.Close)
	r := startReloadable(t, "")
	r.write("hook", "{clusters: [{name: c, cluster: {server: '"+webhook.URL+"'}}], "+
		"contexts: [{name: c, context: {cluster: c}}], current-context: c}")
	r.reload("authentication: {webhook: {kubeconfig: hook}}")

	// A policy lets ConfigMaps be created only by those who may read Secrets.
	admin := r.Client(harness.Admin)
	_, err := admin.RbacV1().ClusterRoles().Create(bounded(t), &rbacv1.ClusterRole{
		ObjectMeta: named("writer"),
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"create"}}},
	}, metav1.CreateOptions{})
	check(t, err)
	_, err = admin.RbacV1().ClusterRoleBindings().Create(bounded(t), &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("writer"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "writer"},
		Subjects: []rbacv1.Subject{{Kind: "User", Name: "leaver"}},
	}, metav1.CreateOptions{})
	check(t, err)
	for resource, object := range map[string]string{
		"validatingadmissionpolicies": `{"metadata": {"name": "readers"}, "spec": {
			"matchConstraints": {"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]},
			"validations": [{"expression": "authorizer.group('').resource('secrets').check('list').allowed()"}]}}`,
		"validatingadmissionpolicybindings": `{"metadata": {"name": "readers"}, "spec": {"policyName": "readers", "validationActions": ["Deny"]}}`,
	} {
		check(t, admin.AdmissionregistrationV1().RESTClient().Post().Resource(resource).
			SetHeader("Content-Type", "application/json").Body([]byte(object)).Do(bounded(t)).Error())
	}
	write := func(config *rest.Config) error {
		_, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps("default").Create(bounded(t),
			&corev1.ConfigMap{ObjectMeta: named("a")}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	impersonated := rest.CopyConfig(r.Config(harness.Admin))
	impersonated.Impersonate.UserName = "leaver"
	eventually(t, "the policy is in force", func() bool { return apierrors.IsInvalid(write(impersonated)) })

	read := func(config *rest.Config) error {
		_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("default").List(bounded(t), metav1.ListOptions{})
		return err
	}
	// begin returns once the webhook holds the request. Each has a token of its own, or they would share a review.
	begin := func(token string, request func(*rest.Config) error) <-chan error {
		config, answered := rest.CopyConfig(r.Config(harness.Anonymous)), make(chan error, 1)
		config.BearerToken = token
		go func() { answered <- request(config) }()
		select {
		case <-asked:
		case err := <-answered:
			answered <- err
		}
		return answered
	}
	reading, writing := begin("first", read), begin("second", write)
	r.reload("authorization: {modes: [RBAC, AlwaysAllow]}")
	close(reloaded)
	if err := <-reading; !apierrors.IsForbidden(err) {
		t.Errorf("the read in flight got %v, want the old settings' 403", err)
	}
	if err := <-writing; !apierrors.IsInvalid(err) {
		t.Errorf("the write in flight got %v, want the policy's refusal under the old settings", err)
	}
	if err := <-begin("first", read); !apierrors.IsUnauthorized(err) {
		t.Errorf("the next request got %v, want the new settings' 401", err)
	}
	check(t, write(impersonated))
}

func TestARejectedReloadLeavesNoFileBehind(t *testing.T) {
	t.Parallel()
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	check(t, err)
	keyFile := filepath.Join(t.TempDir(), "signing.key")
	check(t, os.WriteFile(keyFile, key, 0o600))
	r := startReloadable(t, "authentication: {serviceAccounts: {signingKeyFile: '"+keyFile+"'}}")
	r.write("policy.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]")
	files := func() (names []string) {
		for _, folder := range []string{r.dir, r.DataDir, r.DataDir + "/pki", r.DataDir + "/plugins"} {
			entries, err := os.ReadDir(folder)
			check(t, err)
			for _, entry := range entries {
				names = append(names, filepath.Join(folder, entry.Name()))
			}
		}
		return names
	}
	before := files()

	// Each needs an audit log, a signing key of the server's own, and a folder for the plugin.
	const failing = "\nplugins: {echo: {use: echo, config: {fail: true}}}"
	r.rejects("audit: {policyFile: policy.yaml}"+failing, "told to fail")
	r.rejects("audit: {policyFile: policy.yaml, path: logs/api/audit.log}"+failing, "told to fail")
	r.rejects("audit: {policyFile: policy.yaml}\nauthorization: {modes: [Node]}", "can't be added or removed")
	if after := files(); !slices.Equal(after, before) {
		t.Errorf("the files went from\n%q to\n%q", before, after)
	}

	r.reload("audit: {policyFile: policy.yaml}\nplugins: {echo: {use: echo}}")
	for _, name := range []string{"audit.log", "pki/service-account.key", "plugins/echo.echo"} {
		if !slices.Contains(files(), filepath.Join(r.DataDir, name)) {
			t.Errorf("the accepted reload made no %s", name)
		}
	}
}

func TestEncryptedValuesAreFoundHoweverThePluginIsConfigured_Slow(t *testing.T) {
	t.Parallel()
	etcd := harness.StartEtcd(t)
	raw, err := etcd.Client()
	check(t, err)
	defer func() { _ = raw.Close() }()
	written, err := raw.Put(bounded(t), "/registry/secrets/default/sealed", "k8s:enc:aescbc:v1:key1:\x00\x01")
	check(t, err)
	for _, key := range []string{"endpoints", "Endpoints"} {
		set := "plugins.storage.config={" + key + ": ['" + etcd.URL + "']}"
		server, err := harness.LaunchBulkhead(harness.Options{Set: []string{set}, Controllers: true})
		if err == nil {
			check(t, server.Close())
		}
		wantContains(t, fmt.Sprint(err), `"/registry/secrets/default/sealed" is encrypted`)
	}
	now, err := raw.Get(bounded(t), "/")
	check(t, err)
	if now.Header.Revision != written.Header.Revision {
		t.Errorf("the store went from revision %d to %d", written.Header.Revision, now.Header.Revision)
	}
}
