package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, options Options) *Material {
	t.Helper()
	m, err := Load(options)
	must(t, err)
	return m
}

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return data
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		files[entry.Name()] = string(read(t, dir, entry.Name()))
	}
	return files
}

func changed(before, after map[string]string) []string {
	var names []string
	for name := range after {
		if before[name] != after[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func later(days int) func() time.Time {
	return func() time.Time { return time.Now().Add(time.Duration(days) * day) }
}

// callAsAdmin serves with m, calls through the kubeconfig, and returns whom the server saw.
func callAsAdmin(t *testing.T, m *Material) string {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cert := r.TLS.PeerCertificates[0]
		_, err := cert.Verify(x509.VerifyOptions{Roots: m.ClientCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
		_, _ = fmt.Fprint(w, r.Proto, " ", cert.Subject, " ", err)
	}))
	server.Listener = tls.NewListener(server.Listener, m.TLSConfig())
	server.Start()
	defer server.Close()
	path := filepath.Join(t.TempDir(), "admin.kubeconfig")
	must(t, m.WriteKubeconfig(path, server.Listener.Addr().String()))
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("kubeconfig: %v, %v; want mode 0600", info, err)
	}
	config, err := clientcmd.BuildConfigFromFlags("", path)
	must(t, err)
	client, err := rest.HTTPClientFor(config)
	must(t, err)
	response, err := client.Get(config.Host)
	must(t, err)
	body, err := io.ReadAll(response.Body)
	must(t, err)
	must(t, response.Body.Close())
	return string(body)
}

const admin = "HTTP/2.0 CN=admin,O=system:masters <nil>"

func TestFirstStart(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "pki")
	m := load(t, Options{Dir: dir, ListenHost: "127.0.0.2", Hosts: []string{"API.example.com", "::1"}})
	if got := callAsAdmin(t, m); got != admin {
		t.Errorf("the server saw %q, want %q", got, admin)
	}
	leaf := m.servingCertificate().Leaf
	want := "[api.example.com kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster.local localhost] [127.0.0.1 127.0.0.2 ::1]"
	if got := fmt.Sprint(leaf.DNSNames, leaf.IPAddresses); got != want {
		t.Errorf("names are %s, want %s", got, want)
	}
	for _, name := range []string{"ca.key", "serving.key", "admin.key"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v; want mode 0600", name, info, err)
		}
	}
}

func TestRestartChangesOnlyWhatIsOutOfDate(t *testing.T) {
	for name, c := range map[string]struct {
		options Options
		remove  []string
		want    []string
	}{
		"nothing":            {},
		"a wildcard address": {options: Options{ListenHost: "0.0.0.0"}},
		"a new name":         {options: Options{Hosts: []string{"api.example.com"}}, want: []string{"serving.crt"}},
		"far from expiry":    {options: Options{Now: later(270)}},
		"near expiry":        {options: Options{Now: later(280)}, want: []string{"admin.crt", "serving.crt"}},
		"a lost key":         {remove: []string{"admin.key"}, want: []string{"admin.crt", "admin.key"}},
		"a CA key alone":     {remove: []string{"ca.crt"}, want: []string{"ca.crt"}},
		"no CA":              {remove: []string{"ca.crt", "ca.key"}, want: []string{"admin.crt", "ca.crt", "ca.key", "serving.crt"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Dir = t.TempDir()
			load(t, Options{Dir: c.options.Dir})
			before := contents(t, c.options.Dir)
			for _, file := range c.remove {
				must(t, os.Remove(filepath.Join(c.options.Dir, file)))
			}
			m := load(t, c.options)
			if got := changed(before, contents(t, c.options.Dir)); !slices.Equal(got, c.want) {
				t.Errorf("changed %v, want %v", got, c.want)
			}
			if c.options.Now == nil && callAsAdmin(t, m) != admin {
				t.Error("the kubeconfig does not work")
			}
		})
	}
}

func TestDamageIsReportedAndLeftAlone(t *testing.T) {
	other := t.TempDir()
	load(t, Options{Dir: other})
	for _, c := range []struct {
		file    string
		content []byte
		want    string
	}{
		{"ca.crt", []byte{}, "ca.crt holds no PEM certificate"},
		{"ca.crt", read(t, other, "ca.crt")[:200], "ca.crt holds a damaged certificate"},
		{"ca.key", []byte("junk"), "ca.key holds no unencrypted PEM private key"},
		{"ca.key", read(t, other, "ca.key"), "ca.key is not the key of"},
		{"ca.key", nil, "ca.key is missing"},
		{"serving.crt", []byte("junk"), "remove serving.crt and serving.key"},
	} {
		dir := t.TempDir()
		load(t, Options{Dir: dir})
		must(t, os.Remove(filepath.Join(dir, c.file)))
		if c.content != nil {
			must(t, os.WriteFile(filepath.Join(dir, c.file), c.content, 0o600))
		}
		before := contents(t, dir)
		if _, err := Load(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if got := changed(before, contents(t, dir)); got != nil {
			t.Errorf("%s: changed %v", c.want, got)
		}
	}
}

func TestRunningHostRenewsItsCertificate(t *testing.T) {
	now := time.Now()
	m := load(t, Options{Dir: t.TempDir(), Now: func() time.Time { return now }})
	now = now.Add(300 * day)
	if got, want := m.servingCertificate().Leaf.NotAfter, now.Add(leafLifetime).Truncate(time.Second); !got.Equal(want) {
		t.Errorf("expires %v, want %v", got, want)
	}
}

func TestOwnFiles(t *testing.T) {
	own := t.TempDir()
	theirs := load(t, Options{Dir: own})
	_, err := theirs.loadLeaf("public", &x509.Certificate{DNSNames: []string{"*.example.com"}})
	must(t, err)
	for _, name := range []string{"ca.crt", "public.crt", "public.key"} {
		saved := append([]byte("\ufeff"), bytes.ReplaceAll(read(t, own, name), []byte("\n"), []byte("\r\n"))...)
		must(t, os.WriteFile(filepath.Join(own, name), saved, 0o600))
	}
	at := func(name string) string { return filepath.Join(own, name) }

	m := load(t, Options{Dir: t.TempDir(), CertFile: at("public.crt"), KeyFile: at("public.key"), ClientCAFile: at("ca.crt")})
	if got := m.servingCertificate().Leaf.DNSNames; !slices.Equal(got, []string{"*.example.com"}) {
		t.Errorf("serving %v", got)
	}
	if got := callAsAdmin(t, m); got != admin {
		t.Errorf("the server saw %q, want %q", got, admin)
	}
	if _, err := theirs.admin.cert.Verify(x509.VerifyOptions{Roots: m.ClientCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
		t.Errorf("a client of the user's CA: %v", err)
	}

	for want, options := range map[string]Options{
		"set both or neither":          {CertFile: at("public.crt")},
		"is not the key of the first":  {CertFile: at("public.crt"), KeyFile: at("admin.key")},
		"holds no PEM certificate":     {ClientCAFile: at("ca.key")},
		"no such file":                 {ClientCAFile: at("absent")},
		`can't name "example.com:443"`: {Hosts: []string{"example.com:443"}},
	} {
		if err := Check(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
