package pki

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"

	"k8s.io/client-go/util/keyutil"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// readPair leaves the field of an absent file nil.
func readPair(certPath, keyPath string) (*keyPair, error) {
	pair := &keyPair{}
	certs, err := readCertificates(certPath)
	if err == nil {
		pair.cert = certs[0]
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if pair.key, err = readKey(keyPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if pair.cert != nil && pair.key != nil && !belongTogether(pair.cert, pair.key) {
		return nil, fmt.Errorf("%s is not the key of %s", keyPath, certPath)
	}
	return pair, nil
}

func belongTogether(cert *x509.Certificate, key crypto.Signer) bool {
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && public.Equal(cert.PublicKey)
}

// readCertificates returns at least one certificate.
func readCertificates(path string) ([]*x509.Certificate, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	var certs []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s holds a damaged certificate (%w)", path, err)
		}
		certs = append(certs, cert)
	}
	// The PEM decoder skips a block that it can't read.
	if len(certs) < bytes.Count(data, []byte("-----BEGIN CERTIFICATE-----")) {
		return nil, fmt.Errorf("%s holds a damaged certificate", path)
	}
	if len(certs) == 0 {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return certs, nil
}

func readKey(path string) (crypto.Signer, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	parsed, err := keyutil.ParsePrivateKeyPEM(data)
	key, ok := parsed.(crypto.Signer)
	if err != nil || !ok {
		return nil, fmt.Errorf("%s holds no unencrypted PEM private key", path)
	}
	return key, nil
}

func encodeCertificates(ders ...[]byte) []byte {
	var encoded []byte
	for _, der := range ders {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return encoded
}

func encodeKey(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encoding a private key: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

func writeFile(path string, data []byte, mode fs.FileMode) error {
	if err := atomicfile.Write(path, data, mode); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
