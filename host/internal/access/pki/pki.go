// Package pki issues and serves the host's certificates, and says which authorities it and its clients trust.
package pki

import (
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
)

// Options says where the files live and which names the serving certificate must cover.
type Options struct {
	// Dir holds the issued certificates.
	Dir string
	// Authority signs them. Check needs none.
	Authority *Authority
	// Hosts are DNS names and IP addresses, besides loopback and the kubernetes Service's names.
	Hosts []string
	// Addresses returns those that are found out while the host runs, and whether all are known yet.
	Addresses func() (found []string, all bool)
	// Marks returns what a user's certificate must carry to outlast the revocations so far.
	Marks func(user string) []*url.URL
	// TLS names the user's own serving certificates.
	TLS config.TLS
	// ClientCAFile holds authorities whose client certificates are accepted.
	ClientCAFile string
	// DistrustOwnCA accepts no client certificate of Authority, the administrator's included.
	DistrustOwnCA bool
	// ProxyCAFile holds the authorities of front proxies. It may share one with users only if
	// ProxiesNamed says that something else tells the two apart.
	ProxyCAFile  string
	ProxiesNamed bool
	Logger       hclog.Logger
	// Now defaults to time.Now.
	Now func() time.Time
}

// OptionsOf returns the options that the settings call for.
func OptionsOf(settings *config.Settings, logger hclog.Logger) Options {
	return Options{
		Dir:           datadir.PKI(settings.DataDir),
		Hosts:         hostsOf(settings),
		TLS:           settings.TLS,
		DistrustOwnCA: !settings.Authentication.OwnCA,
		ClientCAFile:  settings.Authentication.ClientCAFile,
		ProxyCAFile:   settings.Authentication.RequestHeader.ClientCAFile,
		ProxiesNamed:  len(settings.Authentication.RequestHeader.AllowedNames) > 0,
		Logger:        logger,
	}
}

// Material is one generation's certificates and authorities. It writes no file: ClientFiles does.
type Material struct {
	// ClientCAs verifies client certificates.
	ClientCAs *x509.CertPool
	// ProxyCAs verifies front proxies. It is nil if there are none.
	ProxyCAs *x509.CertPool

	options Options
	// userCAs and proxyCAs are what ClientCAFile and ProxyCAFile hold.
	userCAs, proxyCAs []*x509.Certificate
	// leaves change within a generation.
	leaves *leaves
}

// Check reports what Load would refuse in the user's own files and names.
func Check(options Options) error {
	_, err := readUserFiles(options)
	return err
}

// Load keeps the certificates in options.Dir that still fit, and issues the others.
func Load(options Options) (*Material, error) {
	m, err := readUserFiles(options)
	if err != nil {
		return nil, err
	}
	return m, m.adopt(readIssued(options.Dir, adminName), readIssued(options.Dir, servingName))
}

// Successor is Load for a later generation. It changes nothing in m.
func (m *Material) Successor(options Options) (*Material, error) {
	next, err := readUserFiles(options)
	if err != nil {
		return nil, err
	}
	now := m.leaves.Load()
	return next, next.adopt(now.admin, now.serving)
}

// WithAuthority returns a copy under another CA. It reads no file.
func (m *Material) WithAuthority(authority *Authority) (*Material, error) {
	next, now := *m, m.leaves.Load()
	next.options.Authority, next.leaves = authority, newLeaves(now.given)
	if err := next.fillPools(); err != nil {
		return nil, err
	}
	return &next, next.adopt(now.admin, now.serving)
}

func readUserFiles(options Options) (*Material, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Logger == nil {
		options.Logger = hclog.NewNullLogger()
	}
	if options.Addresses == nil {
		options.Addresses = func() ([]string, bool) { return nil, true }
	}
	if options.Marks == nil {
		options.Marks = func(string) []*url.URL { return nil }
	}
	if _, err := servingTemplate(options.Hosts); err != nil {
		return nil, err
	}
	m := &Material{options: options}
	if err := m.readUserCAs(); err != nil {
		return nil, err
	}
	if err := m.readProxyCAs(); err != nil {
		return nil, err
	}
	if err := m.fillPools(); err != nil {
		return nil, err
	}
	given, err := readGiven(options.TLS)
	m.leaves = newLeaves(given)
	return m, err
}

// TLSConfig returns the server's side of TLS. It asks for a client certificate but leaves
// verifying it to authentication, so that a bad one is answered 401 rather than with a broken handshake.
func (m *Material) TLSConfig() *tls.Config {
	// The handshake names the authorities, and most clients send no certificate of another.
	advertised := m.ClientCAs.Clone()
	for _, authority := range m.proxyCAs {
		advertised.AddCert(authority)
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"h2", "http/1.1"},
		ClientAuth:     tls.RequestClientCert,
		ClientCAs:      advertised,
		GetCertificate: m.certificateFor,
	}
}
