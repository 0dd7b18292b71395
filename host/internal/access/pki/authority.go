package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"fmt"
)

// Authority is the cluster's own CA.
type Authority struct {
	// Certificate and Key sign.
	Certificate *x509.Certificate
	Key         crypto.Signer
	// Trusted has every CA that logs in and that clients are told to trust, Certificate included.
	Trusted []*x509.Certificate
	// Bridges follow the serving certificate, in DER, for clients that trust only another CA of Trusted.
	Bridges [][]byte
}

// NewAuthority trusts only itself.
func NewAuthority(certificate *x509.Certificate, key crypto.Signer) *Authority {
	return &Authority{Certificate: certificate, Key: key, Trusted: []*x509.Certificate{certificate}}
}

// Trust adds another CA of the cluster, and has that vouch for this one.
func (a *Authority) Trust(other *x509.Certificate, key crypto.Signer) error {
	bridge := &x509.Certificate{
		RawSubject: a.Certificate.RawSubject, SubjectKeyId: a.Certificate.SubjectKeyId,
		// The CAs of two hosts may have one name, and then only this tells them apart.
		AuthorityKeyId: other.SubjectKeyId,
		NotBefore:      a.Certificate.NotBefore, NotAfter: a.Certificate.NotAfter,
		KeyUsage: x509.KeyUsageCertSign, BasicConstraintsValid: true, IsCA: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, bridge, other, a.Key.Public(), key)
	if err != nil {
		return fmt.Errorf("having the CA %q vouch for its successor: %w", other.Subject, err)
	}
	a.Trusted, a.Bridges = append(a.Trusted, other), append(a.Bridges, der)
	return nil
}
