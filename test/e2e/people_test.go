package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/standin"
)

// printed returns the output of a command that must succeed.
func printed(t *testing.T, server *harness.Bulkhead, args ...string) string {
	t.Helper()
	result, err := server.Run(args...)
	if check(t, err); result.ExitCode != 0 {
		t.Fatalf("%q: %+v", args, result)
	}
	return result.Stdout
}

func kubeconfigOf(t *testing.T, server *harness.Bulkhead, user string) *rest.Config {
	t.Helper()
	content := printed(t, server, "kubeconfig", "--user", user, "--group", "system:masters", "--ttl", "2d")
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(content))
	check(t, err)
	return config
}

func adminOf(t *testing.T, server *harness.Bulkhead) *rest.Config {
	t.Helper()
	config, err := server.AdminConfig()
	check(t, err)
	return config
}

func sentTo(server *harness.Bulkhead, config *rest.Config) *rest.Config {
	moved := rest.CopyConfig(config)
	moved.Host = server.URL
	return moved
}

// whoIs returns the user's name, or "401".
func whoIs(t *testing.T, config *rest.Config) string {
	t.Helper()
	reviews := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews()
	review, err := reviews.Create(bounded(t), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	switch {
	case apierrors.IsUnauthorized(err):
		return "401"
	case err != nil:
		return err.Error()
	}
	return review.Status.UserInfo.Username
}

func wantUser(t *testing.T, config *rest.Config, want string) {
	t.Helper()
	if got := whoIs(t, config); got != want {
		t.Errorf("logged in as %s, want %s", got, want)
	}
}

// holdOpen starts a watch by HTTP/2 and one that is upgraded, as exec is. It returns the wait for their end.
func holdOpen(t *testing.T, config *rest.Config) (awaitEnd func()) {
	t.Helper()
	var bodies []io.ReadCloser
	for protocol, code := range map[string]int{"h2": http.StatusOK, "http/1.1": http.StatusSwitchingProtocols} {
		own := rest.CopyConfig(config)
		own.NextProtos = []string{protocol}
		client, err := rest.HTTPClientFor(own)
		check(t, err)
		request, err := http.NewRequestWithContext(t.Context(), "GET", own.Host+"/api/v1/secrets?watch=1", nil)
		check(t, err)
		if code == http.StatusSwitchingProtocols {
			request.Header = http.Header{
				"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Origin": {own.Host},
				"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
			}
		}
		response, err := client.Do(request)
		check(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		if response.StatusCode != code {
			t.Fatalf("watching by %s: %s", protocol, response.Status)
		}
		bodies = append(bodies, response.Body)
	}
	return func() {
		t.Helper()
		for _, body := range bodies {
			ended := make(chan struct{})
			go func() {
				_, _ = io.Copy(io.Discard, body)
				close(ended)
			}()
			select {
			case <-ended:
			case <-bounded(t).Done():
				t.Fatal("an open request goes on")
			}
		}
	}
}

func TestARevokedUserIsShutOutAndNobodyElse(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{Set: harness.UseStorage(t, "storage-memory")})
	const user = "Zoë: no, O=x"
	zoe, bob := kubeconfigOf(t, server, user), kubeconfigOf(t, server, "bob")
	wantUser(t, zoe, user)
	awaitEnd := holdOpen(t, zoe)
	namespaces := kubernetes.NewForConfigOrDie(bob).CoreV1().Namespaces()
	bobsWatch, err := namespaces.Watch(bounded(t), metav1.ListOptions{FieldSelector: "metadata.name=default"})
	check(t, err)
	<-bobsWatch.ResultChan()

	printed(t, server, "keys", "revoke", "--user", user)
	wantUser(t, zoe, "401")
	wantContains(t, printed(t, server, "keys", "list"), `"`+user+`"`, "urn:bulkhead:after-revocation:")
	wantUser(t, kubeconfigOf(t, server, user), user)
	awaitEnd()
	_, err = namespaces.Patch(bounded(t), "default", "application/merge-patch+json", []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{})
	if check(t, err); (<-bobsWatch.ResultChan()).Type != "MODIFIED" {
		t.Error("another user's watch has ended")
	}

	// All that a kubeconfig holds is not enough to be issued a certificate.
	order := []byte(`{"order":"e30=","proof":""}`)
	err = kubernetes.NewForConfigOrDie(adminOf(t, server)).RESTClient().Post().AbsPath("/bulkhead/v1/certificates").Body(order).Do(bounded(t)).Error()
	if !apierrors.IsForbidden(err) {
		t.Errorf("an order with no proof: %v", err)
	}
	for want, args := range map[string][]string{
		"is reserved":  {"kubeconfig", "--user", "a", "--group", "system:bulkhead:internal"},
		"only once":    {"keys", "revoke", "--user", "a", "--user", "b"},
		"with a unit":  {"kubeconfig", "--user", "a", "--ttl", "30"},
		"10.96.0.1":    {"certificate", "--node", "a", "--host", "10.96.0.1"},
		`"a\x1b[2J" h`: {"keys", "revoke", "--user", "a\x1b[2J"},
	} {
		if result, err := server.Run(args...); err != nil || result.ExitCode == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, want) {
			t.Errorf("%q: %+v, %v", args, result, err)
		}
	}
	pem := []byte(printed(t, server, "certificate", "--node", "worker"))
	_, err = tls.X509KeyPair(pem, pem)
	check(t, err)
}

func TestALeakedAdminIsShutOutOnEveryHost_Slow(t *testing.T) {
	t.Parallel()
	etcd := harness.StartEtcd(t)
	options := harness.Options{Set: []string{"plugins.storage.config.endpoints=[" + etcd.URL + "]"}}
	one := harness.StartBulkhead(t, options)
	options.KeysOf = one
	other := harness.StartBulkhead(t, options)
	leaked, ann := adminOf(t, one), kubeconfigOf(t, one, "ann")
	awaitEnd := holdOpen(t, sentTo(other, leaked))

	printed(t, one, "keys", "revoke", "--user", "admin")
	printed(t, one, "status")
	awaitEnd()
	for _, host := range []*harness.Bulkhead{one, other} {
		eventually(t, "the leaked one is refused", func() bool { return whoIs(t, sentTo(host, leaked)) == "401" })
		eventually(t, "the host's own works", func() bool { return whoIs(t, adminOf(t, host)) == "admin" })
		wantUser(t, sentTo(host, ann), "ann")
		if string(adminOf(t, host).KeyData) == string(leaked.KeyData) {
			t.Error("the leaked key is still in use")
		}
	}
	late := harness.StartBulkhead(t, options)
	wantUser(t, sentTo(late, leaked), "401")
	printed(t, late, "status")

	// A host that is cut off can't know who has been revoked, but can still be asked what is wrong.
	check(t, syscall.Kill(etcd.PID(), syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(etcd.PID(), syscall.SIGCONT) }()
	client := kubernetes.NewForConfigOrDie(ann).RESTClient()
	eventually(t, "certificates are put off", func() bool {
		return client.Get().AbsPath("/api").Timeout(200*time.Millisecond).Do(t.Context()).Error() != nil &&
			strings.Contains(one.Log(), "the revocations can't be read")
	})
	check(t, client.Get().AbsPath("/bulkhead/v1/status").Do(bounded(t)).Error())
	check(t, syscall.Kill(etcd.PID(), syscall.SIGCONT))
	eventually(t, "they are accepted again", func() bool { return whoIs(t, ann) == "ann" })
}

func TestRevocationsOutlastRestartsAndRestores_Slow(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{Set: harness.UseStorage(t, "storage-sqlite")})
	early, late := filepath.Join(t.TempDir(), "early"), filepath.Join(t.TempDir(), "late")
	ann, bob := kubeconfigOf(t, server, "ann"), kubeconfigOf(t, server, "bob")
	printed(t, server, "storage", "backup", early)
	printed(t, server, "keys", "revoke", "--user", "ann")
	newAnn := kubeconfigOf(t, server, "ann")
	check(t, server.Stop())
	printed(t, server, "keys", "revoke", "--user", "bob")

	restore := func(backup string) {
		check(t, os.RemoveAll(filepath.Join(server.DataDir, "plugins", "storage-sqlite")))
		printed(t, server, "storage", "restore", backup)
		check(t, server.Start())
		wantUser(t, ann, "401")
		wantUser(t, bob, "401")
		wantUser(t, newAnn, "ann")
	}
	restore(early)
	// The host has written them back, so a backup alone now carries them.
	printed(t, server, "storage", "backup", late)
	check(t, server.Stop())
	check(t, os.Remove(filepath.Join(server.DataDir, "pki", "revocations.json")))
	restore(late)
}

func TestARemovedCALosesItsOpenRequests(t *testing.T) {
	t.Parallel()
	authority := standin.NewIdentity(t, "ann")
	const allow = "authorization: {modes: [AlwaysAllow]}\n"
	r := startReloadable(t, allow+"authentication: {clientCAFile: "+authority.CertFile+"}")
	ann := &rest.Config{Host: r.URL, TLSClientConfig: rest.TLSClientConfig{CAData: r.CA, CertFile: authority.CertFile, KeyFile: authority.KeyFile}}
	awaitEnd := holdOpen(t, ann)
	r.reload(allow)
	wantUser(t, ann, "401")
	awaitEnd()
}

func TestPodsVerifyTheServerAtTheServicesAddresses(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{Set: append(harness.UseStorage(t, "storage-memory"),
		"plugins.allocator.config.serviceCIDRs=[10.7.0.0/24, 'fd00:7::/112']", "advertiseAddress=192.0.2.7")})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(server.CA)
	for _, name := range []string{"10.7.0.1", "fd00:7::1", "192.0.2.7", "kubernetes.default.svc"} {
		connection, err := tls.Dial("tcp", strings.TrimPrefix(server.URL, "https://"), &tls.Config{RootCAs: roots, ServerName: name})
		check(t, err)
		check(t, connection.Close())
	}
}
