package pki

import (
	"crypto/x509"
	"fmt"
	"path/filepath"
)

// loadProxyCAs needs ClientCAs to hold the user's authorities.
func (m *Material) loadProxyCAs() (err error) {
	path := m.options.ProxyCAFile
	if path == "" {
		return nil
	}
	if m.proxyAuthorities, err = readCertificates(path); err != nil {
		return fmt.Errorf("front proxy CA: %w", err)
	}
	users := m.ClientCAs.Clone()
	own, _ := readCertificates(filepath.Join(m.options.Dir, "ca.crt")) // Load makes it, or reports its damage.
	for _, authority := range own {
		users.AddCert(authority)
	}
	m.ProxyCAs = x509.NewCertPool()
	for _, authority := range m.proxyAuthorities {
		m.ProxyCAs.AddCert(authority)
		_, err := authority.Verify(x509.VerifyOptions{Roots: users, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
		if err == nil && !m.options.ProxiesNamed {
			return fmt.Errorf("front proxy CA: %s also signs users' certificates, "+
				"so each user could claim to be any other; "+
				"give proxies a CA of their own, or set authentication.requestHeader.allowedNames", path)
		}
	}
	return nil
}

// advertisedCAs are named in the handshake. Most clients send no certificate of another authority.
func (m *Material) advertisedCAs() *x509.CertPool {
	all := m.ClientCAs.Clone()
	for _, authority := range m.proxyAuthorities {
		all.AddCert(authority)
	}
	return all
}
