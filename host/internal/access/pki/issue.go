package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"time"
)

const (
	day = 24 * time.Hour
	// Lifetime is that of a certificate for which none is asked.
	Lifetime    = 365 * day
	renewBefore = 90 * day
	// backdate covers clients whose clocks run behind.
	backdate = time.Hour
)

type keyPair struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// NewKey makes the key for a certificate.
func NewKey() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// NeedsRenewal goes by the wall clock, which a suspended machine sets forward and an operator may set back.
func NeedsRenewal(cert *x509.Certificate, now time.Time) bool {
	return now.Add(renewBefore).After(cert.NotAfter) || now.Before(cert.NotBefore)
}

// IssueClient returns a client certificate that is kept nowhere. Its holder renews it.
func (m *Material) IssueClient(name string, groups []string) (*tls.Certificate, error) {
	pair, err := m.issue(m.clientTemplate(name, groups))
	if err != nil {
		return nil, err
	}
	return m.withBridges(pair), nil
}

// withBridges lets a peer that trusts only an earlier CA verify the pair.
func (m *Material) withBridges(pair *keyPair) *tls.Certificate {
	chain := append([][]byte{pair.cert.Raw}, m.options.Authority.Bridges...)
	return &tls.Certificate{Certificate: chain, PrivateKey: pair.key, Leaf: pair.cert}
}

func (m *Material) clientTemplate(name string, groups []string) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		URIs:        m.options.Marks(name),
	}
}

// issue always makes a new key, since the old one may be what has leaked.
func (m *Material) issue(template *x509.Certificate) (*keyPair, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	cert, err := m.sign(template, key.Public(), Lifetime)
	if err != nil {
		return nil, err
	}
	return &keyPair{cert: cert, key: key}, nil
}

func (m *Material) sign(
	template *x509.Certificate, key crypto.PublicKey, life time.Duration,
) (*x509.Certificate, error) {
	now, issuer := m.options.Now(), m.options.Authority
	template.NotBefore, template.NotAfter = now.Add(-backdate), now.Add(life)
	template.KeyUsage, template.BasicConstraintsValid = x509.KeyUsageDigitalSignature, true
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Certificate, key, issuer.Key)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate for %q: %w", template.Subject.CommonName, err)
	}
	return x509.ParseCertificate(der)
}
