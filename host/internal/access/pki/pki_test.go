package pki

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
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

// signed makes a certificate for names, or a CA if there are none. A nil issuer has it sign itself.
func signed(t *testing.T, issuer *Authority, commonName string, names ...string) *Authority {
	t.Helper()
	key, err := NewKey()
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, NotBefore: later(-10)(), NotAfter: later(3650)(),
		BasicConstraintsValid: true, IsCA: len(names) == 0,
	}
	must(t, setNames(template, names))
	if issuer == nil {
		issuer = &Authority{Certificate: template, Key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Certificate, key.Public(), issuer.Key)
	must(t, err)
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	return &Authority{Certificate: cert, Key: key, Trusted: []*x509.Certificate{cert}}
}

// saved writes a chain and the key of its first certificate, as Windows would.
func saved(t *testing.T, chain ...*Authority) (certFile, keyFile string) {
	t.Helper()
	key, err := encodeKey(chain[0].Key)
	must(t, err)
	var certs []byte
	for _, link := range chain {
		certs = append(certs, encodeCertificates(link.Certificate.Raw)...)
	}
	dir := t.TempDir()
	for name, content := range map[string][]byte{"crt": certs, "key": key} {
		content = append([]byte("\ufeff"), bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))...)
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return filepath.Join(dir, "crt"), filepath.Join(dir, "key")
}

func company(t *testing.T, chain ...*Authority) (settings config.TLS) {
	settings.CertFile, settings.KeyFile = saved(t, chain...)
	return settings
}

// start fills in the folder and the CA, if the options have none, and writes the files.
func start(t *testing.T, options *Options) (*Material, *ClientFiles) {
	t.Helper()
	if options.Dir == "" {
		options.Dir = filepath.Join(t.TempDir(), "pki")
	}
	if options.Authority == nil {
		options.Authority = signed(t, nil, "own")
	}
	m, err := Load(*options)
	must(t, err)
	files := &ClientFiles{DataDir: filepath.Dir(options.Dir), Address: "0.0.0.0:6443"}
	must(t, files.Use(m))
	return m, files
}

func adminConfig(t *testing.T, files *ClientFiles) *tls.Config {
	t.Helper()
	access, err := clientcmd.BuildConfigFromFlags("", filepath.Join(files.DataDir, "admin.kubeconfig"))
	must(t, err)
	client, err := rest.TLSConfigFor(access)
	must(t, err)
	return client
}

// logIn makes a handshake at m's time, and has m verify the client.
func logIn(t *testing.T, m *Material, client *tls.Config) error {
	server := m.TLSConfig()
	server.ClientAuth, server.ClientCAs = tls.RequireAndVerifyClientCert, m.ClientCAs
	server.Time, client.Time = m.options.Now, m.options.Now
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	must(t, err)
	defer listener.Close()
	go func() {
		if accepted, err := listener.Accept(); err == nil {
			_, _ = accepted.Write([]byte{1})
			_ = accepted.Close()
		}
	}()
	connection, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err != nil {
		return err
	}
	defer connection.Close()
	_, err = connection.Read(make([]byte, 1))
	return err
}

func TestTheIssuedCertificateNamesAllThatClientsAreTold(t *testing.T) {
	settings, err := config.Load(config.Sources{Sets: []string{
		"dataDir=" + t.TempDir(), "listen=127.0.0.2:1", "advertiseAddress=192.0.2.1", "externalHost=API.example.com", "tls.hosts=[lb.test, '::1']",
		"authentication.serviceAccounts={issuers: ['https://issuer.test/a', plain], jwksURI: 'https://keys.test:8443/jwks'}",
	}})
	must(t, err)
	options := OptionsOf(settings, nil)
	options.Addresses = func() ([]string, bool) { return []string{"10.96.0.1", "fd00::1"}, true }
	m, files := start(t, &options)
	leaf := m.issuedServing().Leaf
	want := "[api.example.com issuer.test keys.test kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster.local " +
		"lb.test localhost own-ca.bulkhead.invalid] [10.96.0.1 127.0.0.1 127.0.0.2 192.0.2.1 ::1 fd00::1]"
	if got := fmt.Sprint(leaf.DNSNames, leaf.IPAddresses); got != want {
		t.Errorf("names are %s, want %s", got, want)
	}
	must(t, logIn(t, m, adminConfig(t, files)))
	for _, name := range []string{"serving.key", "admin.key", proofKeyName, "../admin.kubeconfig"} {
		if info, err := os.Stat(filepath.Join(options.Dir, name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v; want mode 0600", name, info, err)
		}
	}
}

func TestRestartChangesOnlyWhatIsOutOfDate(t *testing.T) {
	admin, serving := []string{"admin.crt", "admin.key"}, []string{"serving.crt", "serving.key"}
	both := slices.Concat(admin, serving)
	found := func(all bool, addresses ...string) func() ([]string, bool) {
		return func() ([]string, bool) { return addresses, all }
	}
	for name, c := range map[string]struct {
		change func(*Options)
		want   []string
	}{
		"nothing":                 {func(*Options) {}, nil},
		"addresses not known yet": {func(o *Options) { o.Addresses = found(false) }, nil},
		"an address given up":     {func(o *Options) { o.Addresses = found(true) }, serving},
		"a new name":              {func(o *Options) { o.Hosts = []string{"api.example.com"} }, serving},
		"far from expiry":         {func(o *Options) { o.Now = later(270) }, nil},
		"near expiry":             {func(o *Options) { o.Now = later(280) }, both},
		"a lost key":              {func(o *Options) { must(t, os.Remove(filepath.Join(o.Dir, "admin.key"))) }, admin},
		"a damaged certificate":   {func(o *Options) { must(t, os.Truncate(filepath.Join(o.Dir, "serving.crt"), 99)) }, serving},
		"another CA":              {func(o *Options) { o.Authority = signed(t, nil, "own") }, both},
		"a revoked administrator": {func(o *Options) {
			o.Marks = func(string) []*url.URL { return []*url.URL{{Scheme: "urn", Opaque: "a:b"}} }
		}, admin},
	} {
		options := Options{Addresses: found(true, "10.96.0.1")}
		start(t, &options)
		before := contents(t, options.Dir)
		c.change(&options)
		m, files := start(t, &options)
		if got := changed(before, contents(t, options.Dir)); !slices.Equal(got, c.want) {
			t.Errorf("%s: changed %v, want %v", name, got, c.want)
		}
		if err := logIn(t, m, adminConfig(t, files)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestARunningHostRenewsWhereverItsClockJumps(t *testing.T) {
	for _, days := range []int{400, -5} {
		options := Options{}
		m, files := start(t, &options)
		m.options.Now = later(days)
		if logIn(t, m, adminConfig(t, files)) == nil {
			t.Fatalf("after %d days the old admin.kubeconfig works", days)
		}
		must(t, files.Refresh(t.Context()))
		must(t, logIn(t, m, adminConfig(t, files)))
		if !readIssued(options.Dir, servingName).cert.Equal(m.issuedServing().Leaf) {
			t.Error("serving.crt is not what is served")
		}
	}
}

func TestASuccessorFollowsTheCAAndWritesNothing(t *testing.T) {
	options := Options{}
	m, files := start(t, &options)
	leaked, before := adminConfig(t, files), contents(t, options.Dir)
	options.Authority = signed(t, nil, "own")
	next, err := m.Successor(options)
	must(t, err)
	must(t, logIn(t, m, leaked))
	if got := changed(before, contents(t, options.Dir)); got != nil {
		t.Errorf("changed %v", got)
	}
	must(t, files.Use(next))
	must(t, logIn(t, next, adminConfig(t, files)))
	if leaked.RootCAs = next.OwnCAs(); logIn(t, next, leaked) == nil {
		t.Error("the old CA logs in")
	}
}

func TestACompanyCertificateBreaksNoKubeconfigAndIsNeverPinned(t *testing.T) {
	root := signed(t, nil, "root")
	middle := signed(t, root, "middle")
	leaf := signed(t, middle, "leaf", "api.test", "localhost", "127.0.0.1", "kubernetes.default.svc")
	rootFile, _ := saved(t, root)
	withCAFile := company(t, leaf, middle)
	withCAFile.CAFile = rootFile
	for name, c := range map[string]struct {
		tls  config.TLS
		want []*x509.Certificate
	}{
		"the leaf alone":    {company(t, leaf), nil},
		"a chain":           {company(t, leaf, middle), middle.Trusted},
		"a chain, unsorted": {company(t, leaf, root, middle), root.Trusted},
		"tls.caFile":        {withCAFile, root.Trusted},
	} {
		options := Options{}
		_, files := start(t, &options)
		handedOut := adminConfig(t, files)
		options.TLS = c.tls
		m, files := start(t, &options)
		must(t, logIn(t, m, handedOut))
		must(t, logIn(t, m, adminConfig(t, files)))
		if want := bundleOf(slices.Concat(options.Authority.Trusted, c.want)); !bytes.Equal(read(t, files.DataDir, "serving-ca.crt"), want) {
			t.Errorf("%s: the bundle is not the own CA and %d others", name, len(c.want))
		}
		if (m.Doubt() != "") != (c.want == nil) {
			t.Errorf("%s: the doubt is %q", name, m.Doubt())
		}
	}
}

type connectionTo struct {
	net.Conn
	local string
}

func (c connectionTo) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.local)} }

func TestWhichCertificateIsServed(t *testing.T) {
	ca := signed(t, nil, "company")
	entry := func(leaf *Authority, names ...string) config.NamedCertificate {
		certFile, keyFile := saved(t, leaf)
		return config.NamedCertificate{CertFile: certFile, KeyFile: keyFile, Names: names}
	}
	settings := company(t, signed(t, ca, "main", "main.test", "first.test"))
	settings.SNI = []config.NamedCertificate{
		entry(signed(t, ca, "first", "first.test", "taken.test", "*.wild.test", "192.0.2.8")),
		entry(signed(t, ca, "second", "first.test", "one.wild.test")),
		entry(signed(t, ca, "listed", "unlisted.test"), "taken.test", "192.0.2.9"),
	}
	for _, c := range []struct{ name, local, want, asKubeAPIServer string }{
		{name: "main.test", want: "main"},
		{name: "FIRST.test", want: "first"},
		{name: "second", want: "second"},
		{name: "taken.test", want: "listed"},
		{name: "any.wild.test", want: "first"},
		{name: "one.wild.test", want: "second"},
		{name: "a.b.wild.test", want: "main"},
		{name: "unlisted.test", want: "listed"},
		{local: "192.0.2.9", want: "listed"},
		{local: "192.0.2.8", want: "bulkhead", asKubeAPIServer: "main"},
		{name: "kubernetes.default.svc", want: "bulkhead", asKubeAPIServer: "main"},
		{name: OwnName, want: "bulkhead", asKubeAPIServer: "main"},
	} {
		for _, distrust := range []bool{false, true} {
			m, err := Load(Options{Dir: t.TempDir(), Authority: ca, TLS: settings, DistrustOwnCA: distrust})
			must(t, err)
			if distrust && c.asKubeAPIServer != "" {
				c.want = c.asKubeAPIServer
			}
			got, err := m.certificateFor(&tls.ClientHelloInfo{ServerName: c.name, Conn: connectionTo{local: c.local}})
			if err != nil || got.Leaf.Subject.CommonName != c.want {
				t.Errorf("%+v, without the own CA %v: got %s, %v", c, distrust, got.Leaf.Subject, err)
			}
		}
	}
}

func TestADamagedPairHoldsUpNoOther(t *testing.T) {
	ca := signed(t, nil, "company")
	options := Options{TLS: company(t, signed(t, ca, "main", "main.test"))}
	old, fresh := company(t, signed(t, ca, "old", "a.test")), company(t, signed(t, ca, "fresh", "a.test"))
	options.TLS.SNI = []config.NamedCertificate{{CertFile: old.CertFile, KeyFile: old.KeyFile}}
	m, files := start(t, &options)
	must(t, os.Remove(options.TLS.KeyFile))
	must(t, os.Rename(fresh.CertFile, old.CertFile))
	must(t, os.Rename(fresh.KeyFile, old.KeyFile))
	if files.Refresh(t.Context()) == nil {
		t.Error("the missing key is not reported")
	}
	for name, want := range map[string]string{"a.test": "fresh", "main.test": "main"} {
		if got, _ := m.certificateFor(&tls.ClientHelloInfo{ServerName: name}); got.Leaf.Subject.CommonName != want {
			t.Errorf("%s gets %s", name, got.Leaf.Subject)
		}
	}
}

func TestMistakesInTheUsersFiles(t *testing.T) {
	ca := signed(t, nil, "company")
	pair := company(t, signed(t, ca, "leaf", "api.test"))
	stranger, strangersKey := saved(t, signed(t, nil, "stranger"))
	for want, options := range map[string]Options{
		"is not the key of the first":  {TLS: config.TLS{CertFile: pair.CertFile, KeyFile: strangersKey}},
		"which is no CA":               {TLS: config.TLS{CertFile: pair.CertFile, KeyFile: pair.KeyFile, CAFile: pair.CertFile}},
		`add "CN=company" to it`:       {TLS: config.TLS{CertFile: pair.CertFile, KeyFile: pair.KeyFile, CAFile: stranger}},
		"holds no PEM certificate":     {ClientCAFile: strangersKey},
		"also signs users":             {ClientCAFile: stranger, ProxyCAFile: stranger},
		"no such file":                 {ClientCAFile: stranger + "x"},
		`can't name "example.com:443"`: {Hosts: []string{"example.com:443"}},
	} {
		if err := Check(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNamesStayTextOrAreRefused(t *testing.T) {
	m, _ := start(t, &Options{})
	key, err := NewKey()
	must(t, err)
	fill := func(order Order) (*x509.Certificate, error) {
		order.PublicKey, _ = x509.MarshalPKIXPublicKey(key.Public())
		order.Lifetime = 100 * Lifetime
		return m.Fill(order, []string{"10.96.0.1"})
	}
	for _, name := range []string{"true", "007", "null", "a: b # c", "x,O=system:masters", `*"'\`, "Zoë 李", "system:node:a", "---"} {
		cert, err := fill(Order{User: name, Groups: []string{name, name}})
		must(t, err)
		content, err := m.Login(cert, "[::]:1").Kubeconfig(name, name, key)
		must(t, err)
		file, err := clientcmd.Load(content)
		must(t, err)
		if cert.Subject.CommonName != name || !slices.Equal(cert.Subject.Organization, []string{name}) ||
			file.Contexts[file.CurrentContext].AuthInfo != name || file.AuthInfos[name] == nil {
			t.Errorf("%q became %s in\n%s", name, cert.Subject, content)
		}
		if cert.NotAfter.After(m.options.Authority.Certificate.NotAfter) {
			t.Errorf("it ends at %s, after its CA", cert.NotAfter)
		}
	}
	for _, order := range []Order{
		{}, {User: "a\nb"}, {User: "\x1b[2J"}, {User: "a\u202e"}, {User: "\xff"}, {User: " a"}, {User: strings.Repeat("a", 513)},
		{User: "system:bulkhead:host"}, {User: "system:anonymous"}, {User: "system:apiserver"}, {User: "system:serviceaccount:a:b"},
		{User: "a", Groups: []string{"system:bulkhead:internal"}}, {User: "a", Groups: []string{""}}, {User: "a", Node: "b"},
		{Node: "kubernetes"}, {Node: "a", Hosts: []string{OwnName}}, {Node: "a", Hosts: []string{"*.default.svc"}}, {Node: "a", Hosts: []string{"10.96.0.1"}},
	} {
		if _, err := fill(order); err == nil || strings.ContainsAny(err.Error(), "\n\x1b\u202e") {
			t.Errorf("%+q: %v", []string{order.User, order.Node}, err)
		}
	}
	node, err := fill(Order{Node: "worker", Hosts: []string{"192.0.2.7"}})
	must(t, err)
	if got := fmt.Sprint(node.Subject, node.DNSNames, node.IPAddresses); got != "CN=system:node:worker,O=system:nodes [worker] [192.0.2.7]" ||
		!slices.Equal(node.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}) {
		t.Errorf("a node got %s for %v", got, node.ExtKeyUsage)
	}
}

func TestAPeerThatTrustsOnlyTheEarlierCAAcceptsTheServersClientCertificate(t *testing.T) {
	earlier := Options{Authority: signed(t, nil, "earlier")}
	kubelet, _ := start(t, &earlier)
	rotated := Options{Authority: signed(t, nil, "current")}
	must(t, rotated.Authority.Trust(earlier.Authority.Certificate, earlier.Authority.Key))
	server, _ := start(t, &rotated)
	own, err := server.IssueClient("server", nil)
	must(t, err)
	// From this list, TLS presents only a chain of a CA that the peer has named.
	must(t, logIn(t, kubelet, &tls.Config{RootCAs: server.OwnCAs(), Certificates: []tls.Certificate{*own}}))
}
