package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gopkg.in/go-jose/go-jose.v2"
	"gopkg.in/go-jose/go-jose.v2/jwt"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/providers"
)

func (r *reloadable) codeFor(token string) int {
	r.t.Helper()
	code, _, _ := exchange(r.t, r.Config(harness.Anonymous), http.MethodGet, "/api", "Authorization", "Bearer "+token)
	return code
}

func (r *reloadable) wantToken(what, token string, want int) {
	r.t.Helper()
	if code := r.codeFor(token); code != want {
		r.t.Errorf("%s: got %d, want %d", what, code, want)
	}
}

func TestAccountKeysRotate(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	accounts := r.Client(harness.Admin).CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(bounded(t), &corev1.ServiceAccount{ObjectMeta: named("robot")}, metav1.CreateOptions{})
	check(t, err)
	issue := func() string {
		answer, err := accounts.CreateToken(bounded(t), "robot", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		check(t, err)
		return answer.Status.Token
	}
	first := issue()
	check(t, r.Stop())
	check(t, r.Start())
	r.wantToken("after a restart", first, http.StatusOK)

	retired := filepath.Join(r.DataDir, "pki", "service-account-old.key")
	check(t, os.Rename(filepath.Join(r.DataDir, "pki", "service-account.key"), retired))
	r.reload("")
	second := issue()
	r.wantToken("of a retired key", first, http.StatusOK)
	if _, _, keys := exchange(t, r.Config(harness.Admin), http.MethodGet, "/openid/v1/jwks"); strings.Count(keys, `"kid"`) != 2 {
		t.Errorf("want two keys in %s", keys)
	}
	check(t, os.Remove(retired))
	r.reload("")
	r.wantToken("of a removed key", first, http.StatusUnauthorized)
	r.wantToken("of the new key", second, http.StatusOK)

	for _, name := range []string{"a.key", "b.key"} {
		key, err := keyutil.MakeEllipticPrivateKeyPEM()
		check(t, err)
		r.write(name, "\ufeff"+strings.ReplaceAll(string(key), "\n", "\r\n"))
	}
	r.reload("authentication: {serviceAccounts: {signingKeyFile: a.key}}")
	third := issue()
	r.reload("authentication: {serviceAccounts: {signingKeyFile: b.key, keyFiles: [a.key], issuers: ['https://new.test', 'https://kubernetes.default.svc']}}")
	r.wantToken("of an earlier key and issuer", third, http.StatusOK)
	r.wantToken("of the new issuer", issue(), http.StatusOK)
	r.reload("authentication: {serviceAccounts: {signingKeyFile: b.key}}")
	r.wantToken("of a key that is no longer listed", third, http.StatusUnauthorized)
	if strings.Contains(r.Log(), third) {
		t.Error("a token is in the log")
	}
}

func TestATokenInASecretDiesWithIt(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	core := r.Client(harness.Admin).CoreV1()
	account, err := core.ServiceAccounts(namespace).Create(bounded(t), &corev1.ServiceAccount{ObjectMeta: named("robot")}, metav1.CreateOptions{})
	check(t, err)
	key, err := keyutil.PrivateKeyFromFile(filepath.Join(r.DataDir, "pki", "service-account.key"))
	check(t, err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
	check(t, err)
	const claim = "kubernetes.io/serviceaccount/"
	token, err := jwt.Signed(signer).Claims(map[string]any{
		"iss": "kubernetes/serviceaccount", "sub": "system:serviceaccount:default:robot", claim + "namespace": namespace,
		claim + "secret.name": "kept", claim + "service-account.name": "robot", claim + "service-account.uid": account.UID,
	}).CompactSerialize()
	check(t, err)

	_, err = core.Secrets(namespace).Create(bounded(t), &corev1.Secret{ObjectMeta: named("kept"), StringData: map[string]string{"token": token}}, metav1.CreateOptions{})
	check(t, err)
	r.wantToken("in its Secret", token, http.StatusOK)
	check(t, core.Secrets(namespace).Delete(bounded(t), "kept", metav1.DeleteOptions{}))
	r.reload("") // A reload forgets which tokens were accepted.
	r.wantToken("without its Secret", token, http.StatusUnauthorized)
	r.reload("authentication: {serviceAccounts: {lookup: false}}")
	r.wantToken("with no look-up", token, http.StatusOK)
}

func TestOIDCOutlastsItsProvider(t *testing.T) {
	t.Parallel()
	outside := providers.Start(t)
	outside.Down.Store(true)
	file := outside.AuthenticationConfig() + "anonymous: {enabled: true, conditions: [{path: /livez}]}\n"
	settings := "authentication: {configFile: " + outside.File("authentication.yaml", file) + "}"
	r := startReloadable(t, settings)
	r.wantCode(harness.Anonymous, http.MethodGet, "/livez", http.StatusOK)
	r.wantCode(harness.Anonymous, http.MethodGet, "/version", http.StatusUnauthorized)

	token := outside.IDToken("issuer", "ann", "cluster", time.Hour)
	r.wantToken("before the provider is up", token, http.StatusUnauthorized)
	outside.Down.Store(false)
	eventually(t, "the token is accepted", func() bool { return r.codeFor(token) == http.StatusOK })
	r.wantToken("with a reserved name", outside.IDToken("second", "system:bulkhead:host", "cluster", time.Hour), http.StatusUnauthorized)

	outside.Down.Store(true)
	r.reload(settings)
	r.wantToken("after a reload with the provider down", token, http.StatusOK)
	r.reload("authentication: {anonymous: false}")
	r.wantToken("of an issuer that was removed", token, http.StatusUnauthorized)
	r.wantCode(harness.Anonymous, http.MethodGet, "/livez", http.StatusUnauthorized)
}

func TestAuthorizersAreAskedInOrder(t *testing.T) {
	t.Parallel()
	outside := providers.Start(t)
	hookThenAllow := func(path, failurePolicy, timeout string) string {
		file := fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
- type: Webhook
  name: hook
  webhook:
    timeout: %s
    failurePolicy: %s
    subjectAccessReviewVersion: v1
    matchConditionSubjectAccessReviewVersion: v1
    matchConditions: [{expression: "request.user == 'carol'"}]
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: %s}
- {type: AlwaysAllow, name: alwaysallow}
`, timeout, failurePolicy, outside.Kubeconfig(path))
		return "authorization: {configFile: " + outside.File(fmt.Sprintf("%x.yaml", sha256.Sum256([]byte(file))), file) + "}"
	}
	const secrets = "/api/v1/secrets"
	r := startReloadable(t, hookThenAllow("access", "Deny", "30s"))
	r.wantCode(harness.Carol, http.MethodGet, secrets, http.StatusForbidden)
	r.wantCode(harness.Carol, http.MethodGet, "/api/v1/pods", http.StatusOK)
	r.wantCode(harness.Anonymous, http.MethodGet, secrets, http.StatusUnauthorized)
	for _, broken := range []string{"nonsense", "silent", "absent"} {
		r.reload(hookThenAllow(broken, "Deny", "100ms"))
		r.wantCode(harness.Carol, http.MethodGet, secrets, http.StatusInternalServerError)
		r.wantCode(harness.Dave, http.MethodGet, secrets, http.StatusOK)
		r.reload(hookThenAllow(broken, "NoOpinion", "100ms"))
		r.wantCode(harness.Carol, http.MethodGet, secrets, http.StatusOK)
	}
	r.reload("authorization: {modes: [AlwaysAllow, Webhook], webhook: {kubeconfig: " + outside.Kubeconfig("access") + "}}")
	r.wantCode(harness.Carol, http.MethodGet, secrets, http.StatusOK)
	r.reload("authorization: {modes: [AlwaysDeny]}")
	r.wantCode(harness.Carol, http.MethodGet, secrets, http.StatusForbidden)
	r.rejects("authorization: {modes: [RBAC]}", "RBAC can't be added or removed")
}

func TestBadAccessFilesAreRefusedByName_Slow(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	const header, policy = "apiVersion: apiserver.config.k8s.io/v1\nkind: ", "apiVersion: audit.k8s.io/v1\nkind: Policy\n"
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	check(t, err)
	ownCA, err := os.ReadFile(filepath.Join(r.DataDir, "pki", "ca.crt"))
	check(t, err)
	for _, bad := range []struct{ settings, content, cause string }{
		{"authentication: {serviceAccounts: {signingKeyFile: bad}}", "text", "no unencrypted PEM private key"},
		{"authentication: {serviceAccounts: {keyFiles: [bad]}}", string(key) + string(key[:60]), "must hold only RSA or ECDSA keys"},
		{"authentication: {requestHeader: {clientCAFile: bad}}", "", "no PEM certificate"},
		{"authentication: {requestHeader: {clientCAFile: bad}}", string(ownCA), "also signs users' certificates"},
		{"authentication: {configFile: bad}", header + "AuthenticationConfiguration\njwts: []", `unknown field "jwts"`},
		{"authentication: {configFile: bad}", header + "AuthenticationConfiguration\njwt: [{issuer: {url: 'http://a'}}]", "scheme must be https"},
		{"authentication: {configFile: bad}", "password: hidden", "kind: AuthenticationConfiguration"},
		{"authentication: {configFile: bad}", header + "AuthenticationConfiguration\njwt: [{issuer: {url: 'https://u:hidden@a'}}]", "username or password"},
		{"authentication: {configFile: bad}", header + "AuthenticationConfiguration\n---\njwt: []", "second YAML document"},
		{"authentication: {webhook: {kubeconfig: bad}}", "users: [{name: a, user: {token: hidden}}, {name: a}]", "two are named"},
		{"audit: {policyFile: bad}", policy + "rules: [{level: None}]\n---\n" + policy, "second YAML document"},
		{"authorization: {configFile: bad}", header + "AuthorizationConfiguration\nauthorizers: [{type: ABAC, name: abac}]", `Unsupported value: "ABAC"`},
		{"authorization: {modes: [RBAC, Webhook], webhook: {kubeconfig: bad}}", "[", "not valid YAML"},
		{"audit: {policyFile: bad}", policy + "rules: [{level: All}]", `Unsupported value: "All"`},
		{"audit: {policyFile: bad}", policy + "rules: [{level: None, user: [bob]}]", `unknown field "rules[0].user"`},
		{"audit: {policyFile: bad}", policy, "0 rules"},
	} {
		r.write("bad", bad.content)
		r.write("config.yaml", "cors: {allowedOrigins: [^changed$]}\n"+bad.settings)
		for _, command := range []string{"reload", "serve"} {
			result, err := r.Run(command)
			check(t, err)
			if result.ExitCode == 0 || strings.Contains(result.Stderr, "hidden") {
				t.Errorf("%s with %s: %+v", command, bad.settings, result)
			}
			wantContains(t, result.Stderr, r.path("bad"), bad.cause)
		}
	}
	if code, header, _ := exchange(t, r.Config(harness.Alice), http.MethodGet, "/api", "Origin", "changed"); code != http.StatusOK || header.Get("Access-Control-Allow-Origin") != "" {
		t.Errorf("after rejected reloads: %d %v", code, header)
	}
}

func TestKubectlTellsWhoAndWhat_Slow(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{})
	run := func(args ...string) string {
		result, err := server.Kubectl(args...).Run()
		check(t, err)
		if result.ExitCode != 0 {
			t.Fatalf("kubectl %v: %+v", args, result)
		}
		return strings.TrimSpace(result.Stdout)
	}
	run("create", "serviceaccount", "robot")
	asRobot := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, server.WriteKubeconfig(asRobot, harness.Anonymous))
	token := "--token=" + run("create", "token", "robot")
	wantContains(t, run("auth", "whoami", "--kubeconfig", asRobot, token), "system:serviceaccount:default:robot")
	wantContains(t, run("auth", "can-i", "--list", "--kubeconfig", asRobot, token), "selfsubjectrulesreviews", "/openid/v1/jwks")
}
