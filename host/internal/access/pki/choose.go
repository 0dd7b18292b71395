package pki

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
	"strings"
)

// certificateFor chooses as kube-apiserver does, with the issued certificate for those who could not
// verify tls.certFile. Whoever dials an address sends no name, and only the local address tells of it.
func (m *Material) certificateFor(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	now, name := m.leaves.Load(), strings.ToLower(hello.ServerName)
	given, issues := now.given, m.servesIssued(now.given)
	if issues && name == OwnName {
		return m.issuedServing(), nil
	}
	if name == "" {
		local, _, _ := net.SplitHostPort(hello.Conn.LocalAddr().String()) // Any other kind of address has no name.
		if named := m.namedFor(given, local); named != nil {
			return named, nil
		}
		if given.main != nil && (!issues || mayBeDialledAt(given.main.Leaf, local)) {
			return &given.main.Certificate, nil
		}
		return m.issuedServing(), nil
	}
	_, domain, _ := strings.Cut(name, ".")
	for _, pattern := range []string{name, strings.TrimSuffix("*."+domain, ".")} {
		if named := m.namedFor(given, pattern); named != nil {
			return named, nil
		}
	}
	for _, candidate := range given.all() {
		if candidate.Leaf.VerifyHostname(name) == nil {
			return &candidate.Certificate, nil
		}
	}
	if given.main == nil || issues && now.serving.cert.VerifyHostname(name) == nil {
		return m.issuedServing(), nil
	}
	return &given.main.Certificate, nil
}

// servesIssued is false where the operator hands out all trust, and has a certificate for it.
func (m *Material) servesIssued(given *given) bool {
	return given.main == nil || !m.options.DistrustOwnCA
}

// issuedServing renews in passing, for the first client after the machine has slept.
func (m *Material) issuedServing() *tls.Certificate {
	if NeedsRenewal(m.leaves.Load().serving.cert, m.options.Now()) {
		_ = m.renew() // Refresh meets the same error, and reports it.
	}
	return m.withBridges(m.leaves.Load().serving)
}

// namedFor prefers a name in the settings to one in a certificate, and then the earlier entry.
func (m *Material) namedFor(given *given, name string) *tls.Certificate {
	entries, isName := m.options.TLS.SNI, func(listed string) bool { return strings.EqualFold(listed, name) }
	for i, entry := range entries {
		if slices.ContainsFunc(entry.Names, isName) {
			return &given.named[i].Certificate
		}
	}
	if net.ParseIP(name) != nil {
		return nil // Only the settings can give a certificate to an address.
	}
	for i, entry := range entries {
		leaf := given.named[i].Leaf
		if len(entry.Names) == 0 && (isName(leaf.Subject.CommonName) || slices.ContainsFunc(leaf.DNSNames, isName)) {
			return &given.named[i].Certificate
		}
	}
	return nil
}

// mayBeDialledAt allows for a balancer or NAT, behind which any outer address may have been dialled.
func mayBeDialledAt(cert *x509.Certificate, local string) bool {
	return cert.VerifyHostname(local) == nil || !net.ParseIP(local).IsLoopback() && namesAnOuterAddress(cert)
}

func namesAnOuterAddress(cert *x509.Certificate) bool {
	return slices.ContainsFunc(cert.IPAddresses, func(ip net.IP) bool { return !ip.IsLoopback() })
}
