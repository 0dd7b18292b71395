// Package frontproxy is how extension servers come to trust the plugin: the certificate that it
// presents, the headers by which it names a user, and the ConfigMap that tells them of both.
package frontproxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

const (
	clientName = "front-proxy-client"

	year              = 365 * 24 * time.Hour
	authorityLifetime = 10 * year
	clientLifetime    = year
	// backdate covers servers whose clocks run behind.
	backdate = time.Hour
)

// Identity is an authority of the plugin's own, and the client certificate that it has issued.
// The authority signs nothing else: whoever holds one of its certificates can claim to be anyone.
type Identity struct {
	dir string
	now func() time.Time
	// given and givenAuthority take the place of dir and authority.
	given          *Files
	givenAuthority []byte

	mutex             sync.Mutex
	authority, client *tls.Certificate
	// renewed is when Current last looked, in seconds of the wall clock.
	renewed int64
	// onNewAuthority must not block.
	onNewAuthority func()
}

// Load reads the files in dir, and makes those that are missing or near their end.
func Load(dir string, now func() time.Time) (*Identity, error) {
	i := &Identity{dir: dir, now: now}
	if err := i.renew(); err != nil {
		return nil, err
	}
	return i, nil
}

// Authority returns the certificate that verifies the client's, in PEM.
func (i *Identity) Authority() []byte {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if i.given != nil {
		return i.givenAuthority
	}
	return encodeCertificate(i.authority.Leaf.Raw)
}

// name is the client certificate's common name.
func (i *Identity) name() string {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return i.client.Leaf.Subject.CommonName
}

// Certificate is a tls.Config's GetClientCertificate. It renews in passing, since a process may
// outlive a certificate.
func (i *Identity) Certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	err := i.renew()
	return i.client, err
}

// Current returns the certificate that a new connection would present. Extension servers check it at
// each request, so a connection that began with another must not be used for long.
func (i *Identity) Current() *x509.Certificate {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if second := i.now().Unix(); second != i.renewed {
		i.renewed = second
		_ = i.renew() // The next handshake meets the same error, and reports it.
	}
	return i.client.Leaf
}

func (i *Identity) renew() error {
	if i.given != nil {
		// Halfway through a renewal the two files don't match, and the last pair stays.
		if renewed, err := i.given.readPair(); err == nil {
			i.client = renewed
		}
		return nil
	}
	if i.authority == nil || !i.fresh(i.authority.Leaf) {
		authority, err := i.load("front-proxy-ca", authorityLifetime, nil, &x509.Certificate{
			IsCA: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		})
		if err != nil {
			return err
		}
		if i.authority = authority; i.onNewAuthority != nil {
			i.onNewAuthority()
		}
	}
	if i.client == nil || !i.fresh(i.client.Leaf) {
		client, err := i.load(clientName, clientLifetime, i.authority, &x509.Certificate{
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		})
		if err != nil {
			return err
		}
		i.client = client
	}
	return nil
}

// fresh is false in the last quarter of a certificate's life.
func (i *Identity) fresh(cert *x509.Certificate) bool {
	now := i.now()
	return now.After(cert.NotBefore) && cert.NotAfter.Sub(now) > cert.NotAfter.Sub(cert.NotBefore)/4
}

// load keeps a certificate and its key in one file, so that a crash can't part them. A nil issuer
// makes it sign itself.
func (i *Identity) load(
	name string, lifetime time.Duration, issuer *tls.Certificate, template *x509.Certificate,
) (*tls.Certificate, error) {
	path := filepath.Join(i.dir, name+".pem")
	pair, err := tls.LoadX509KeyPair(path, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, fmt.Errorf("%s: %w; remove the file to have a new one made", path, err)
	case i.fresh(pair.Leaf) && (issuer == nil || pair.Leaf.CheckSignatureFrom(issuer.Leaf) == nil):
		return &pair, nil
	}
	template.Subject, template.BasicConstraintsValid = pkix.Name{CommonName: name}, true
	template.NotBefore, template.NotAfter = i.now().Add(-backdate), i.now().Add(lifetime)
	// An authority keeps its key, so that those who trust the old certificate accept the new one's clients.
	key, _ := pair.PrivateKey.(*ecdsa.PrivateKey)
	if issuer != nil || key == nil {
		if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	content, err := issue(template, key, issuer)
	if err == nil {
		err = atomicfile.Write(path, content, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("making %s: %w", path, err)
	}
	pair, err = tls.X509KeyPair(content, content)
	return &pair, err
}

func issue(template *x509.Certificate, key *ecdsa.PrivateKey, issuer *tls.Certificate) ([]byte, error) {
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey})
	return append(encodeCertificate(cert), keyPEM...), err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
