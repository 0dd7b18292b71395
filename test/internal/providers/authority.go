package providers

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"testing"
	"time"
)

// Authority issues client certificates.
type Authority struct {
	t    testing.TB
	root tls.Certificate
}

// NewAuthority returns one that signs itself.
func NewAuthority(t testing.TB, name string) *Authority {
	a := &Authority{t: t}
	a.root = a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, KeyUsage: x509.KeyUsageCertSign})
	return a
}

// PEM returns the authority's certificate.
func (a *Authority) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Leaf.Raw}))
}

// Issue returns a certificate for a user.
func (a *Authority) Issue(name string, groups ...string) tls.Certificate {
	return a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: name, Organization: groups}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
}

func (a *Authority) sign(template *x509.Certificate) tls.Certificate {
	key, issuer := newKey(a.t), a.root
	if issuer.Leaf == nil {
		issuer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour), true
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(a.t, err)
	leaf, err := x509.ParseCertificate(der)
	must(a.t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
