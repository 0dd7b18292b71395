package pki

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"path/filepath"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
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

// LoadAuthority reads or makes the CA in dir.
func LoadAuthority(dir string, now time.Time) (*Authority, error) {
	if err := atomicfile.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the certificate directory: %w", err)
	}
	pair, err := loadAuthority(dir, now)
	if err != nil {
		return nil, err
	}
	return &Authority{Certificate: pair.cert, Key: pair.key, Trusted: []*x509.Certificate{pair.cert}}, nil
}

// loadAuthority reads or makes the CA. The key is durable before the certificate is written, so
// a key alone is an interrupted first start, and signing it again yields the same authority.
func loadAuthority(dir string, now time.Time) (*keyPair, error) {
	certPath, keyPath := filepath.Join(dir, "ca.crt"), filepath.Join(dir, "ca.key")
	remedy := fmt.Sprintf("restore it from a backup, or remove %s to start over with a new authority, "+
		"which invalidates every kubeconfig", dir)
	pair, err := readPair(certPath, keyPath)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %s", err, remedy)
	case pair.cert == nil:
	case pair.key == nil:
		return nil, fmt.Errorf("%s is missing: %s", keyPath, remedy)
	case !pair.cert.IsCA:
		return nil, fmt.Errorf("%s is not a CA certificate: %s", certPath, remedy)
	case now.After(pair.cert.NotAfter):
		return nil, fmt.Errorf("%s expired on %s: remove that file alone to have it renewed with the same key",
			certPath, pair.cert.NotAfter.Format(time.DateOnly))
	default:
		return pair, nil
	}
	if pair.key == nil {
		if pair.key, err = createKey(keyPath); err != nil {
			return nil, err
		}
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "bulkhead-ca"},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	pair.cert, err = createCertificate(certPath, template, pair.key, &keyPair{cert: template, key: pair.key})
	return pair, err
}
