package pki

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
)

// Successor returns the material for other options of the same Dir, with the user's files read
// again. It keeps the authority and the administrator, changes nothing in m and writes no file.
func (m *Material) Successor(options Options) (*Material, error) {
	options.Now, options.Logger = m.options.Now, m.options.Logger
	next := &Material{options: options, ClientCAs: x509.NewCertPool(), authority: m.authority, admin: m.admin}
	if err := next.loadUserFiles(); err != nil {
		return nil, err
	}
	next.trustOwnCA()
	if next.serving != nil {
		return next, nil
	}
	next.serverTrust = encodeCertificates(m.authority.cert.Raw)
	template, err := servingTemplate(options.ListenHost, options.Hosts)
	if err != nil {
		return nil, err
	}
	if next.serving = m.servingCertificate(); !m.stillFits(next.serving.Leaf, template, options.Now()) {
		if next.serving, err = m.issueInMemory(template); err != nil {
			return nil, fmt.Errorf("issuing a serving certificate: %w", err)
		}
	}
	return next, nil
}

func (m *Material) issueInMemory(template *x509.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	completeLeaf(template, m.options.Now())
	der, err := x509.CreateCertificate(rand.Reader, template, m.authority.cert, key.Public(), m.authority.key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// Refresh serves what CertFile and KeyFile now hold, and reports whether that is new. After an
// error, such as that only one of the two has been replaced so far, the old certificate stays.
func (m *Material) Refresh() (changed bool, err error) {
	if m.options.CertFile == "" {
		return false, nil
	}
	fresh, err := readServing(m.options.CertFile, m.options.KeyFile)
	if err != nil {
		return false, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.EqualFunc(fresh.Certificate, m.serving.Certificate, bytes.Equal) {
		return false, nil
	}
	m.serving, m.serverTrust = fresh, encodeCertificates(fresh.Certificate...)
	return true, nil
}

// Trust returns the PEM that a client needs to verify the serving certificate.
func (m *Material) Trust() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.serverTrust
}
