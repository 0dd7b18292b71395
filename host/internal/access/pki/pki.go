// Package pki keeps the host's certificate authority, its serving certificate and the
// administrator's credentials.
package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

// Options says where the files live and which names the serving certificate must cover.
type Options struct {
	// Dir holds the generated files. It is created if need be.
	Dir string
	// ListenHost is the host part of the listen address. A wildcard adds no name.
	ListenHost string
	// Hosts are further DNS names and IP addresses.
	Hosts []string
	// CertFile and KeyFile, if set, are served instead of a generated certificate.
	CertFile, KeyFile string
	// ClientCAFile holds authorities whose client certificates are accepted.
	ClientCAFile string
	// DistrustOwnCA accepts no client certificate of the generated authority, the administrator's included.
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
	host, _, _ := net.SplitHostPort(settings.Listen) // Loading the settings has checked it.
	return Options{
		Dir:           datadir.PKI(settings.DataDir),
		ListenHost:    host,
		Hosts:         settings.TLS.Hosts,
		CertFile:      settings.TLS.CertFile,
		KeyFile:       settings.TLS.KeyFile,
		DistrustOwnCA: !settings.Authentication.OwnCA,
		ClientCAFile:  settings.Authentication.ClientCAFile,
		ProxyCAFile:   settings.Authentication.RequestHeader.ClientCAFile,
		ProxiesNamed:  len(settings.Authentication.RequestHeader.AllowedNames) > 0,
		Logger:        logger,
	}
}

// Material is the loaded certificates and keys.
type Material struct {
	// ClientCAs verifies client certificates.
	ClientCAs *x509.CertPool
	// ProxyCAs verifies front proxies. It is nil if there are none.
	ProxyCAs         *x509.CertPool
	proxyAuthorities []*x509.Certificate

	// userCAs is what ClientCAFile holds, in PEM.
	userCAs   []byte
	options   Options
	authority *keyPair
	admin     *keyPair

	mu          sync.Mutex
	serving     *tls.Certificate
	serverTrust []byte
}

// Load reads the files in options.Dir, and first makes those that are missing or out of date.
// It never replaces an existing authority.
func Load(options Options) (*Material, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Logger == nil {
		options.Logger = hclog.NewNullLogger()
	}
	m := &Material{options: options, ClientCAs: x509.NewCertPool()}
	// The user's files come first, so that a mistake in them leaves nothing behind.
	if err := m.loadUserFiles(); err != nil {
		return nil, err
	}
	if err := atomicfile.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the certificate directory: %w", err)
	}
	var err error
	if m.authority, err = loadAuthority(options.Dir, options.Now()); err != nil {
		return nil, err
	}
	m.trustOwnCA()
	if m.admin, err = m.loadLeaf("admin", adminTemplate()); err != nil {
		return nil, err
	}
	if m.serving == nil {
		m.serverTrust = encodeCertificates(m.authority.cert.Raw)
		if err := m.loadServing(); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// Check reports what Load would refuse in the user's own files and names. It writes nothing.
func Check(options Options) error {
	return (&Material{options: options, ClientCAs: x509.NewCertPool()}).loadUserFiles()
}

func (m *Material) loadUserFiles() error {
	o := m.options
	if _, err := servingTemplate(o.ListenHost, o.Hosts); err != nil {
		return err
	}
	if o.ClientCAFile != "" {
		authorities, err := readCertificates(o.ClientCAFile)
		if err != nil {
			return fmt.Errorf("client CA: %w", err)
		}
		for _, authority := range authorities {
			m.ClientCAs.AddCert(authority)
			m.userCAs = append(m.userCAs, encodeCertificates(authority.Raw)...)
		}
	}
	if err := m.loadProxyCAs(); err != nil {
		return err
	}
	if (o.CertFile == "") != (o.KeyFile == "") {
		return errors.New("a serving certificate needs both tls.certFile and tls.keyFile: set both or neither")
	}
	if o.CertFile == "" {
		return nil
	}
	var err error
	if m.serving, err = readServing(o.CertFile, o.KeyFile); err != nil {
		return err
	}
	m.serverTrust = encodeCertificates(m.serving.Certificate...)
	return nil
}

func readServing(certFile, keyFile string) (*tls.Certificate, error) {
	chain, err := readCertificates(certFile)
	if err != nil {
		return nil, fmt.Errorf("serving certificate: %w", err)
	}
	key, err := readKey(keyFile)
	if err != nil {
		return nil, fmt.Errorf("serving key: %w", err)
	}
	if !belongTogether(chain[0], key) {
		return nil, fmt.Errorf("%s is not the key of the first certificate in %s", keyFile, certFile)
	}
	serving := &tls.Certificate{PrivateKey: key, Leaf: chain[0]}
	for _, cert := range chain {
		serving.Certificate = append(serving.Certificate, cert.Raw)
	}
	return serving, nil
}

func (m *Material) loadServing() error {
	template, err := servingTemplate(m.options.ListenHost, m.options.Hosts)
	if err != nil {
		return err
	}
	pair, err := m.loadLeaf("serving", template)
	if err != nil {
		return err
	}
	m.serving = &tls.Certificate{Certificate: [][]byte{pair.cert.Raw}, PrivateKey: pair.key, Leaf: pair.cert}
	return nil
}

func (m *Material) trustOwnCA() {
	if !m.options.DistrustOwnCA {
		m.ClientCAs.AddCert(m.authority.cert)
	}
}

// ClientCABundle returns ClientCAs in PEM.
func (m *Material) ClientCABundle() []byte {
	if m.options.DistrustOwnCA {
		return m.userCAs
	}
	return append(encodeCertificates(m.authority.cert.Raw), m.userCAs...)
}

// TLSConfig returns the server's side of TLS. It asks for a client certificate but leaves
// verifying it to authentication, so that a bad one is answered 401 rather than with a broken handshake.
func (m *Material) TLSConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"h2", "http/1.1"},
		ClientAuth:     tls.RequestClientCert,
		ClientCAs:      m.advertisedCAs(),
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return m.servingCertificate(), nil },
	}
}

// servingCertificate renews a generated certificate in passing: a host may outlive it.
func (m *Material) servingCertificate() *tls.Certificate {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.options.CertFile == "" && expiresSoon(m.serving.Leaf, m.options.Now()) {
		if err := m.loadServing(); err != nil {
			m.options.Logger.Error("cannot renew the serving certificate", "error", err)
		}
	}
	return m.serving
}
