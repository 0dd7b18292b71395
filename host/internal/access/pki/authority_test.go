package pki

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
)

func TestWhoeverTrustsAnEarlierCAAcceptsTheServersOwnClient(t *testing.T) {
	sameName := func() *Authority {
		key, err := NewKey()
		must(t, err)
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "bulkhead-ca"}, NotAfter: time.Now().Add(2 * Lifetime),
			KeyUsage: x509.KeyUsageCertSign, BasicConstraintsValid: true, IsCA: true,
		}
		der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		must(t, err)
		cert, err := x509.ParseCertificate(der)
		must(t, err)
		return NewAuthority(cert, key)
	}
	earlier, current := sameName(), sameName()
	must(t, current.Trust(earlier.Certificate, earlier.Key))
	m, err := Load(Options{Dir: t.TempDir(), Authority: current, Logger: hclog.NewNullLogger()})
	must(t, err)
	issued, err := m.IssueClient("server", nil)
	must(t, err)
	bridge, err := x509.ParseCertificate(issued.Certificate[len(issued.Certificate)-1])
	must(t, err)
	for _, root := range current.Trusted {
		_, err := issued.Leaf.Verify(x509.VerifyOptions{
			Roots: poolOf([]*x509.Certificate{root}), Intermediates: poolOf([]*x509.Certificate{bridge}),
			KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		})
		must(t, err)
	}
}
