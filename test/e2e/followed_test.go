package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/providers"
)

// presenting returns a client that keeps its connection, and presents the certificate on it.
func presenting(t *testing.T, server harness.Endpoint, certificate tls.Certificate) *rest.Config {
	trust, err := rest.TLSConfigFor(server.Config(harness.Anonymous))
	check(t, err)
	trust.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	transport := &http.Transport{TLSClientConfig: trust}
	t.Cleanup(transport.CloseIdleConnections)
	return &rest.Config{Host: server.URL, Transport: transport}
}

func TestFollowedFilesApplyByThemselves(t *testing.T) {
	t.Parallel()
	outside, dir := providers.Start(t), t.TempDir()
	authority := func(name string) *providers.Authority { return providers.NewAuthority(t, name) }
	oldUsers, newUsers, oldProxies, newProxies := authority("old"), authority("new"), authority("old proxies"), authority("new proxies")
	const (
		header = "apiVersion: apiserver.config.k8s.io/v1\nkind: "
		roles  = header + "AuthorizationConfiguration\nauthorizers:\n- {type: RBAC, name: rbac}\n"
	)
	// mount changes files as the kubelet changes those of a ConfigMap.
	files := map[string]string{
		"users": oldUsers.PEM(), "proxies": oldProxies.PEM(),
		"authn": outside.AuthenticationConfig(), "authz": roles + "- {type: AlwaysAllow, name: all}\n",
	}
	mount := func(changes map[string]string) {
		version, err := os.MkdirTemp(dir, "..")
		check(t, err)
		for name := range files {
			if content, changed := changes[name]; changed {
				files[name] = content
			}
			check(t, os.WriteFile(filepath.Join(version, name), []byte(files[name]), 0o600))
		}
		check(t, os.Symlink(version, filepath.Join(dir, "..next")))
		check(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
	}
	mount(nil)
	for name := range files {
		check(t, os.Symlink("..data/"+name, filepath.Join(dir, name)))
	}
	settings := fmt.Sprintf("authorization: {configFile: '%[1]s/authz'}\nauthentication: {configFile: '%[1]s/authn', "+
		"clientCAFile: '%[1]s/users', requestHeader: {clientCAFile: '%[1]s/proxies'}}\n", dir)
	r := startReloadable(t, settings)

	leaver, joiner := presenting(t, r.Endpoint, oldUsers.Issue("leaver")), presenting(t, r.Endpoint, newUsers.Issue("joiner"))
	proxy, bearer := presenting(t, r.Endpoint, oldProxies.Issue("proxy")), rest.CopyConfig(r.Config(harness.Anonymous))
	bearer.BearerToken = outside.IDToken("issuer", "ann", "cluster", time.Hour)
	// The server may close the connection of a client whose CA has gone, and so fail a request.
	allowed := func(config *rest.Config, path string) bool {
		client, err := rest.HTTPClientFor(config)
		check(t, err)
		request, err := http.NewRequestWithContext(bounded(t), http.MethodGet, r.URL+path, nil)
		check(t, err)
		request.Header.Set("X-Remote-User", "proxied")
		response, err := client.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	letIn := func(want string) {
		t.Helper()
		eventually(t, "those let in are "+want, func() bool {
			var got []string
			for _, way := range []struct {
				name, path string
				config     *rest.Config
			}{
				{"leaver", "/api", leaver}, {"joiner", "/api", joiner}, {"proxy", "/api", proxy}, {"oidc", "/api", bearer},
				{"roleless", "/api/v1/secrets", r.Config(harness.Nobody)},
			} {
				if allowed(way.config, way.path) {
					got = append(got, way.name)
				}
			}
			return strings.Join(got, " ") == want
		})
	}
	status := func() string {
		result, err := harness.Command{Program: "bulkhead", Args: []string{"status", "--data-dir", r.DataDir}}.Run()
		check(t, err)
		return result.Stdout
	}
	counted := func(config, outcome string) {
		t.Helper()
		series := regexp.MustCompile(`apiserver_` + config + `_config_controller_automatic_reloads_total\{.*status="` + outcome + `"\} 1\n`)
		eventually(t, "one "+outcome+" of "+config+" is counted", func() bool {
			_, _, page := exchange(t, r.Config(harness.Admin), http.MethodGet, "/metrics")
			return series.MatchString(page)
		})
	}
	letIn("leaver proxy oidc roleless")

	// Three bad files hold up neither the good one nor each other, and an edit of the settings waits.
	r.write("config.yaml", settings+"profiling: false\n")
	mount(map[string]string{
		"users": newUsers.PEM(), "proxies": newProxies.PEM()[:200], "authz": roles[:len(roles)-5],
		"authn": header + "AuthenticationConfiguration\nanonymous: {enabled: true}\n",
	})
	counted("authentication", "failure")
	counted("authorization", "failure")
	eventually(t, "the status names the bad CA", func() bool { return strings.Contains(status(), "damaged certificate") })
	letIn("joiner proxy oidc roleless")
	wantContains(t, status(), "REFUSED FILE", dir+"/authz", "anonymous section has changed")
	wantContains(t, r.Log(), "its last good content stays in force")

	mount(map[string]string{"proxies": newProxies.PEM(), "authz": roles, "authn": header + "AuthenticationConfiguration\n"})
	letIn("joiner")
	counted("authentication", "success")
	counted("authorization", "success")
	eventually(t, "the status names no file", func() bool { return !strings.Contains(status(), "REFUSED FILE") })
	r.wantCode(harness.Admin, http.MethodGet, "/debug/pprof/", http.StatusOK)

	// The files are still followed after a reload.
	wantContains(t, r.reload(settings+"profiling: false\n"), "changed profiling")
	mount(map[string]string{"users": oldUsers.PEM()})
	letIn("leaver")
}
