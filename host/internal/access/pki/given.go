package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// given is what the files of the tls settings hold.
type given struct {
	// main is that of tls.certFile, or nil. named has one for each entry of tls.sni.
	main        *served
	named       []*served
	authorities []*x509.Certificate
}

type served struct {
	tls.Certificate
	chain []*x509.Certificate
}

func readGiven(settings config.TLS) (*given, error) {
	return (&given{named: make([]*served, len(settings.SNI))}).reread(settings)
}

// reread keeps the old content of each pair that is in error, so that it holds up no other's renewal.
func (g *given) reread(settings config.TLS) (*given, error) {
	next := &given{main: g.main, named: slices.Clone(g.named), authorities: g.authorities}
	var problems []error
	read := func(into **served, certFile, keyFile string) {
		if fresh, err := readServed(certFile, keyFile); err != nil {
			problems = append(problems, err)
		} else {
			*into = fresh
		}
	}
	if settings.CertFile != "" {
		read(&next.main, settings.CertFile, settings.KeyFile)
	}
	for i, entry := range settings.SNI {
		read(&next.named[i], entry.CertFile, entry.KeyFile)
	}
	if settings.CAFile != "" {
		authorities, err := next.readCAFile(settings.CAFile)
		if problems = append(problems, err); err == nil {
			next.authorities = authorities
		}
	}
	return next, errors.Join(problems...)
}

func readServed(certFile, keyFile string) (*served, error) {
	chain, err := readCertificates(certFile)
	if err != nil {
		return nil, fmt.Errorf("serving certificate: %w", err)
	}
	key, err := readKey(keyFile)
	if err != nil {
		return nil, fmt.Errorf("serving key: %w", err)
	}
	if !belongTogether(chain[0], key) {
		return nil, fmt.Errorf("%s is not the key of the first certificate in %s", keyFile, certFile)
	}
	read := &served{Certificate: tls.Certificate{PrivateKey: key, Leaf: chain[0]}, chain: chain}
	for _, cert := range chain {
		read.Certificate.Certificate = append(read.Certificate.Certificate, cert.Raw)
	}
	return read, nil
}

func (g *given) readCAFile(path string) ([]*x509.Certificate, error) {
	authorities, err := readAuthorities("tls.caFile", path)
	if err != nil {
		return nil, err
	}
	for _, cert := range authorities {
		if !isAuthority(cert) {
			return nil, fmt.Errorf("tls.caFile: %s holds the certificate of %q, which is no CA, so clients would "+
				"refuse its successor; keep only the CAs that issued it", path, cert.Subject.CommonName)
		}
	}
	all := g.all()
	if len(all) > 0 && !slices.ContainsFunc(all, func(s *served) bool { return len(s.issuersAmong(authorities)) > 0 }) {
		return nil, fmt.Errorf("tls.caFile: %s has no issuer of a serving certificate; add %q to it, or add the "+
			"missing intermediate CAs to the certificate's own file", path, all[0].top().Issuer.String())
	}
	return authorities, nil
}

func (g *given) all() []*served {
	return slices.DeleteFunc(append([]*served{g.main}, g.named...), func(s *served) bool { return s == nil })
}

func (g *given) equal(other *given) bool {
	same := func(a, b *served) bool { return slices.EqualFunc(a.chain, b.chain, (*x509.Certificate).Equal) }
	return slices.EqualFunc(g.all(), other.all(), same) &&
		slices.EqualFunc(g.authorities, other.authorities, (*x509.Certificate).Equal)
}

// issuers returns what verifies main: from tls.caFile, or else from others, or else the top of its own
// chain. A certificate that someone else has issued is never its own trust, which would end with its renewal.
func (g *given) issuers(others []*x509.Certificate) []*x509.Certificate {
	if g.main == nil {
		return nil
	}
	for _, candidates := range [][]*x509.Certificate{g.authorities, others} {
		if found := g.main.issuersAmong(candidates); len(found) > 0 {
			return found
		}
	}
	if top := g.main.top(); isAuthority(top) {
		return []*x509.Certificate{top}
	}
	return nil
}

// top follows the signatures, since files list a chain in any order.
func (s *served) top() *x509.Certificate {
	top := s.Leaf
	for range s.chain {
		above := slices.IndexFunc(s.chain, func(c *x509.Certificate) bool { return c != top && signedBy(top, c) })
		if above < 0 {
			break
		}
		top = s.chain[above]
	}
	return top
}

func (s *served) issuersAmong(candidates []*x509.Certificate) []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(candidates), func(candidate *x509.Certificate) bool {
		return !slices.ContainsFunc(s.chain, func(cert *x509.Certificate) bool { return signedBy(cert, candidate) })
	})
}

// isAuthority holds for a self-signed certificate too, since nothing else can verify one.
func isAuthority(cert *x509.Certificate) bool { return cert.IsCA || signedBy(cert, cert) }

func signedBy(cert, issuer *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, issuer.RawSubject) &&
		issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}
