package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

const (
	day               = 24 * time.Hour
	authorityLifetime = 3650 * day
	leafLifetime      = 365 * day
	renewBefore       = 90 * day
	// backdate covers clients whose clocks run behind.
	backdate = time.Hour
)

type keyPair struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// loadLeaf reads a certificate, or issues it if it no longer fits template. A reissue keeps the
// key, so that only one file changes and a crash can't leave a pair that doesn't match.
func (m *Material) loadLeaf(name string, template *x509.Certificate) (*keyPair, error) {
	base := filepath.Join(m.options.Dir, name)
	certPath, keyPath := base+".crt", base+".key"
	pair, err := readPair(certPath, keyPath)
	if err != nil {
		return nil, fmt.Errorf("%w: remove %s.crt and %[2]s.key to have them issued again", err, name)
	}
	now := m.options.Now()
	if pair.key == nil {
		if err := os.Remove(certPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		// A power cut must not keep the new key and the old certificate.
		if err := atomicfile.SyncDir(m.options.Dir); err != nil {
			return nil, err
		}
		if pair.key, err = createKey(keyPath); err != nil {
			return nil, err
		}
	} else if pair.cert != nil && m.stillFits(pair.cert, template, now) {
		return pair, nil
	}
	completeLeaf(template, now)
	if pair.cert, err = createCertificate(certPath, template, pair.key, m.authority); err != nil {
		return nil, err
	}
	m.options.Logger.Debug("issued a certificate", "file", certPath, "expires", pair.cert.NotAfter)
	return pair, nil
}

func completeLeaf(template *x509.Certificate, now time.Time) {
	template.NotBefore, template.NotAfter = now.Add(-backdate), now.Add(leafLifetime)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.BasicConstraintsValid = true
}

func (m *Material) stillFits(cert, template *x509.Certificate, now time.Time) bool {
	return !expiresSoon(cert, now) && !now.Before(cert.NotBefore) &&
		slices.Equal(cert.DNSNames, template.DNSNames) &&
		slices.EqualFunc(cert.IPAddresses, template.IPAddresses, net.IP.Equal) &&
		cert.CheckSignatureFrom(m.authority.cert) == nil
}

func expiresSoon(cert *x509.Certificate, now time.Time) bool {
	return now.Add(renewBefore).After(cert.NotAfter)
}

func adminTemplate() *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: "admin", Organization: []string{user.SystemPrivilegedGroup}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

func servingTemplate(listenHost string, hosts []string) (*x509.Certificate, error) {
	names := []string{
		"localhost", "127.0.0.1", "::1",
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	}
	if !isWildcard(listenHost) {
		names = append(names, listenHost)
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "bulkhead"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	var addresses []netip.Addr
	for _, name := range append(names, hosts...) {
		if address, err := netip.ParseAddr(name); err == nil {
			addresses = append(addresses, address.WithZone("").Unmap())
			continue
		}
		// Underscores are not DNS, but container networks use them and TLS clients accept them.
		dnsName := strings.ToLower(name)
		if len(validation.IsDNS1123Subdomain(strings.ReplaceAll(strings.TrimPrefix(dnsName, "*."), "_", "-"))) > 0 {
			return nil, fmt.Errorf("the serving certificate can't name %q: give a DNS name or an IP address, "+
				"with no scheme or port", name)
		}
		template.DNSNames = append(template.DNSNames, dnsName)
	}
	slices.Sort(template.DNSNames)
	template.DNSNames = slices.Compact(template.DNSNames)
	slices.SortFunc(addresses, netip.Addr.Compare)
	for _, address := range slices.Compact(addresses) {
		template.IPAddresses = append(template.IPAddresses, address.AsSlice())
	}
	return template, nil
}

func isWildcard(host string) bool {
	return host == "" || net.ParseIP(host).IsUnspecified()
}

func createKey(path string) (crypto.Signer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generating %s: %w", path, err)
	}
	encoded, err := encodeKey(key)
	if err != nil {
		return nil, err
	}
	return key, writeFile(path, encoded, 0o600)
}

func createCertificate(
	path string, template *x509.Certificate, key crypto.Signer, issuer *keyPair,
) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, key.Public(), issuer.key)
	if err != nil {
		return nil, fmt.Errorf("signing %s: %w", path, err)
	}
	if err := writeFile(path, encodeCertificates(der), 0o644); err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
