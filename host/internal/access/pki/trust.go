package pki

import (
	"crypto/x509"
	"fmt"
	"path/filepath"
	"slices"
)

// WithClientCAFile returns a copy in which that file alone has been read again.
func (m *Material) WithClientCAFile() (*Material, error) { return m.with((*Material).readUserCAs) }

// WithProxyCAFile does the same for the front proxies' file.
func (m *Material) WithProxyCAFile() (*Material, error) { return m.with((*Material).readProxyCAs) }

func (m *Material) with(read func(*Material) error) (*Material, error) {
	next := *m
	if err := read(&next); err != nil {
		return nil, err
	}
	return &next, next.fillPools()
}

func (m *Material) readUserCAs() (err error) {
	m.userCAs, err = readAuthorities("client CA", m.options.ClientCAFile)
	return err
}

func (m *Material) readProxyCAs() (err error) {
	m.proxyCAs, err = readAuthorities("front proxy CA", m.options.ProxyCAFile)
	return err
}

func readAuthorities(role, path string) ([]*x509.Certificate, error) {
	if path == "" {
		return nil, nil
	}
	authorities, err := readCertificates(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", role, err)
	}
	return authorities, nil
}

func (m *Material) fillPools() error {
	m.ClientCAs, m.ProxyCAs = poolOf(m.clientCAs()), nil
	if len(m.proxyCAs) == 0 {
		return nil
	}
	m.ProxyCAs = poolOf(m.proxyCAs)
	users := x509.VerifyOptions{
		Roots: poolOf(slices.Concat(m.ownCAs(), m.userCAs)), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	for _, authority := range m.proxyCAs {
		if _, err := authority.Verify(users); err == nil && !m.options.ProxiesNamed {
			return fmt.Errorf("front proxy CA: %s also signs users' certificates, "+
				"so each user could claim to be any other; give proxies a CA of their own, "+
				"or set authentication.requestHeader.allowedNames", m.options.ProxyCAFile)
		}
	}
	return nil
}

func (m *Material) ownCAs() []*x509.Certificate {
	if m.options.Authority != nil {
		return m.options.Authority.Trusted
	}
	// A check has only the file. The start makes that, or reports its damage.
	own, _ := readCertificates(filepath.Join(m.options.Dir, "ca.crt"))
	return own
}

func (m *Material) clientCAs() []*x509.Certificate {
	if m.options.DistrustOwnCA {
		return m.userCAs
	}
	return slices.Concat(m.ownCAs(), m.userCAs)
}

// OwnCAs verifies whatever the cluster has issued.
func (m *Material) OwnCAs() *x509.CertPool { return poolOf(m.ownCAs()) }

// ClientCABundle returns ClientCAs in PEM.
func (m *Material) ClientCABundle() []byte { return bundleOf(m.clientCAs()) }

// Trust returns in PEM the authorities by which clients verify the server. A renewal does not change it.
func (m *Material) Trust() []byte {
	given := m.leaves.Load().given
	trusted := slices.Concat(given.authorities, given.issuers(m.userCAs))
	if m.servesIssued(given) {
		trusted = slices.Concat(m.ownCAs(), trusted)
	}
	return bundleOf(trusted)
}

// Doubt says why Pods may be unable to verify the server, or is empty.
func (m *Material) Doubt() string {
	given := m.leaves.Load().given
	if m.options.DistrustOwnCA || given.main == nil {
		return "" // Whoever hands out the trust has the file for it.
	}
	leaf := given.main.Leaf
	meetsPods := namesAnOuterAddress(leaf) || leaf.VerifyHostname("kubernetes.default.svc") == nil
	if meetsPods && len(given.issuers(m.userCAs)) == 0 {
		return "Pods can't verify tls.certFile, since its issuer is unknown; name that in tls.caFile"
	}
	found, _ := m.options.Addresses()
	for _, address := range found {
		if namesAnOuterAddress(leaf) && leaf.VerifyHostname(address) != nil {
			return "clients that dial " + address + " are served tls.certFile, which does not name that address; " +
				"add it there, or move the certificate to tls.sni"
		}
	}
	return ""
}

func poolOf(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}

func bundleOf(certs []*x509.Certificate) (bundle []byte) {
	for i, cert := range certs {
		if !slices.ContainsFunc(certs[:i], cert.Equal) {
			bundle = append(bundle, encodeCertificates(cert.Raw)...)
		}
	}
	return bundle
}
