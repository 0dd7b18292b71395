package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// exchange makes one request. Headers are pairs of name and value.
func exchange(t *testing.T, config *rest.Config, method, path string, headers ...string) (code int, header http.Header, body string) {
	t.Helper()
	client, err := rest.HTTPClientFor(config)
	check(t, err)
	request, err := http.NewRequestWithContext(bounded(t), method, config.Host+path, nil)
	check(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	check(t, err)
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, response.Header, string(content)
}

func (r *reloadable) wantCode(user harness.User, method, path string, want int) {
	r.t.Helper()
	if code, _, body := exchange(r.t, r.Config(user), method, path); code != want {
		r.t.Errorf("%s %s as %s: %d %s, want %d", method, path, user, code, body, want)
	}
}

func TestReloadStartsReplacesAndStopsAPlugin(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "plugins: {echo: {use: echo, enabled: false}}", "BULKHEAD_PLUGINS__ECHO__CONFIG__SERVICE_CIDRS=from-a-variable")
	before := r.plugins()
	if version := before["storage"].Version; version == "devel" {
		t.Errorf("the storage plugin's version is %s", version)
	}

	wantContains(t, r.reload("plugins: {echo: {use: echo}}"), "started plugin echo, pid")
	first := r.plugins()["echo"].PID
	wantContains(t, r.reload("{plugins: {echo: {use: echo}}, log: {level: debug}}"), "changed log.level")
	eventually(t, "the running plugin logs at debug level", func() bool {
		return strings.Contains(r.Log(), "cidrs=from-a-variable prefix=/registry user=system:bulkhead:plugin:echo")
	})
	if !harness.Alive(first) {
		t.Error("a new log level replaced the plugin")
	}

	r.write("bulkhead-other", "#!/bin/sh\nexec '"+r.path("bulkhead-echo")+"'\n")
	r.write("config.yaml", "plugins: {echo: {use: other}}")
	check(t, r.Signal(syscall.SIGHUP))
	eventually(t, "SIGHUP has replaced the plugin", func() bool { return r.plugins()["echo"].Use == "other" && !harness.Alive(first) })

	second := r.plugins()["echo"].PID
	wantContains(t, r.reload("plugins: {echo: {use: other, enabled: false}}"), "stopped plugin echo")
	status, err := r.Run("status")
	check(t, err)
	if after := r.plugins(); harness.Alive(second) || !maps.Equal(after, before) || strings.Contains(status.Stdout, "echo") {
		t.Errorf("the plugins went from %v to %v:\n%s", before, after, status.Stdout)
	}
}

func TestARejectedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "plugins: {echo: {use: echo}}")
	startSteadyTraffic(r)
	before := r.plugins()
	r.write("bulkhead-crash", "#!/bin/sh\necho no luck >&2; exit 3\n")
	r.upgrade("storage-etcd")

	// Each comes with a good change, and a new executable, that must not be applied either.
	const good = "authentication: {anonymous: false}\n"
	for settings, why := range map[string]string{
		"eventTTL: 5m":                                       "eventTTL can't change at a reload",
		"{a":                                                 "not valid YAML",
		"storagePrefix: /x\nlog: {format: json}":             "log.format and storagePrefix can't change",
		"chain: [authorize]":                                 `"authenticate" is missing`,
		"tls: {certFile: none, keyFile: none}":               "serving certificate",
		"plugins: {storage: {use: echo}}":                    "plugins.storage.use is echo",
		"plugins: {storage: {config: {a: 1}}}":               `unknown key "a"`,
		"plugins: {echo: {use: crash}}":                      "no luck",
		"plugins: {echo: {use: storage-etcd}}":               "it serves the storage contract, but nothing uses it",
		"plugins: {cacher: {use: echo}}":                     "it does not serve the cache contract",
		"plugins: {echo: {use: echo, config: {fail: true}}}": "told to fail",
		"plugins: {echo: {use: echo, sha256: " + strings.Repeat("a", 64) + "}}": "but the settings require",
	} {
		r.rejects(good+settings, why)
	}
	if after := r.plugins(); !maps.Equal(after, before) {
		t.Errorf("the plugins went from %v to %v", before, after)
	}
	r.wantCode(harness.Anonymous, "GET", "/readyz", http.StatusOK)

	r.write("config.yaml", "")
	status, err := r.Run("status")
	check(t, err)
	wantContains(t, status.Stdout, "LAST RELOAD", "rejected")
	result, err := r.Run("reload", "--set", "log.level=debug")
	check(t, err)
	wantContains(t, result.Stderr, "--set log.level is not among the server's flags")
	for _, user := range []harness.User{harness.Anonymous, harness.Nobody} {
		r.wantCode(user, "POST", "/bulkhead/v1/reload", http.StatusForbidden)
		r.wantCode(user, "GET", "/bulkhead/v1/status", http.StatusForbidden)
	}
	r.wantCode(harness.Admin, "GET", "/bulkhead/v1/reload", http.StatusMethodNotAllowed)
}

func TestReloadAppliesTheHostsSettings(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	before := r.plugins()
	tokenFile := filepath.Join(filepath.Dir(r.DataDir), "tokens.csv")
	check(t, os.WriteFile(tokenFile, []byte(harness.Admin.Token()+",admin,1,system:masters\nfresh,fresh,2\n"), 0o600))
	r.wantCode(harness.Alice, "GET", "/version", http.StatusOK)

	wantContains(t, r.reload(`
chain: [request-info, cors, authenticate, authorize]
authentication: {anonymous: false}
cors: {allowedOrigins: ['//example\.test$']}
tls: {hosts: [api.example.test]}
minWatchTimeout: 10ms
`), "changed chain", "changed authentication.anonymous", "changed cors.allowedOrigins", "changed tls.hosts", "changed minWatchTimeout")
	r.wantCode(harness.Alice, "GET", "/version", http.StatusUnauthorized)
	r.wantCode(harness.Anonymous, "GET", "/version", http.StatusUnauthorized)
	r.wantCode(harness.Admin, "GET", "/api/v1/secrets?watch=true", http.StatusOK) // It ends by itself.
	fresh := r.Config(harness.Anonymous)
	fresh.BearerToken, fresh.ServerName = "fresh", "api.example.test"
	code, header, _ := exchange(t, fresh, "GET", "/version", "Origin", "https://example.test")
	if code != http.StatusOK || header.Get("Access-Control-Allow-Origin") != "https://example.test" || header.Get("Cache-Control") != "" {
		t.Errorf("got %d with %v", code, header)
	}
	if after := r.plugins(); !maps.Equal(after, before) {
		t.Errorf("the plugins went from %v to %v", before, after)
	}

	r.reload("requestTimeout: 1ns")
	if _, err := r.Client(harness.Admin).CoreV1().Secrets(namespace).List(bounded(t), metav1.ListOptions{}); !apierrors.IsTimeout(err) {
		t.Errorf("a list gave %v, want a timeout", err)
	}
	// Even so, a reload can put it right.
	r.reload("")
	r.wantCode(harness.Admin, "GET", "/api/v1/secrets", http.StatusOK)
}

func TestAServingCertificateIsPickedUpWhenItsFilesChange(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	issue := func() (certificate, key string, accepted func() bool) {
		certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		check(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(certPEM)
		return string(certPEM), string(keyPEM), func() bool {
			connection, err := tls.Dial("tcp", strings.TrimPrefix(r.URL, "https://"), &tls.Config{RootCAs: roots})
			return err == nil && connection.Close() == nil
		}
	}
	status := func() harness.Result {
		result, err := r.Run("status")
		check(t, err)
		return result
	}
	certificate, key, servesFirst := issue()
	r.write("tls.crt", certificate)
	r.write("tls.key", key)
	r.reload("tls: {certFile: tls.crt, keyFile: tls.key}")

	certificate, key, servesSecond := issue()
	r.write("tls.crt", certificate)
	eventually(t, "the status tells of the half-replaced pair", func() bool { return strings.Contains(status().Stdout, "is not the key of") })
	if !servesFirst() {
		t.Error("the first certificate is not served")
	}
	r.write("tls.key", key)
	eventually(t, "the second certificate is served", servesSecond)
	eventually(t, "admin.kubeconfig trusts it", func() bool { return status().ExitCode == 0 })

	r.reload("")
	r.wantCode(harness.Admin, "GET", "/version", http.StatusOK)
}

func TestConcurrentReloadsAndAStop(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	r.upgrade("storage-etcd")
	var replacements atomic.Int32
	var reloads sync.WaitGroup
	for range 5 {
		reloads.Go(func() {
			pids, err := r.reloadByRoute()
			if err != nil {
				t.Error(err)
			}
			replacements.Add(int32(len(pids)))
		})
	}
	if reloads.Wait(); replacements.Load() != 1 {
		t.Errorf("five reloads made %d replacements, want 1", replacements.Load())
	}

	// This successor never answers, so the reload is still under way when the stop comes.
	r.write("bulkhead-stuck", "#!/bin/sh\necho stuck now >&2; exec sleep 60\n")
	r.write("config.yaml", "plugins: {stuck: {use: stuck}}")
	check(t, r.Signal(syscall.SIGHUP))
	eventually(t, "the successor runs", func() bool { return strings.Contains(r.Log(), "stuck now") })
	r.wantCode(harness.Admin, "GET", "/api/v1/secrets", http.StatusOK)
	check(t, r.Stop())
	wantContains(t, r.Log(), `reload rejected; nothing has changed: error="the server is stopping"`)
}
