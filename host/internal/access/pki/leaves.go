package pki

import (
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apiserver/pkg/authentication/user"
)

// These name the files of the two certificates. adminName is also the administrator's user name.
const adminName, servingName = "admin", "serving"

// leaves holds a new leafSet whenever a certificate has changed.
type leaves struct {
	atomic.Pointer[leafSet]
	changing sync.Mutex
}

type leafSet struct {
	admin, serving *keyPair
	given          *given
}

func newLeaves(given *given) *leaves {
	l := &leaves{}
	l.Store(&leafSet{given: given})
	return l
}

// readIssued returns nil unless the pair is whole. Nothing is lost with one: it is issued again.
func readIssued(dir, name string) *keyPair {
	pair, err := readPair(filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key"))
	if err != nil || pair.cert == nil || pair.key == nil {
		return nil
	}
	return pair
}

// adopt starts from the pairs that the CA has signed.
func (m *Material) adopt(admin, serving *keyPair) error {
	authority := m.options.Authority.Certificate
	ifOwn := func(pair *keyPair) *keyPair {
		if pair == nil || !signedBy(pair.cert, authority) {
			return nil
		}
		return pair
	}
	m.leaves.Store(&leafSet{admin: ifOwn(admin), serving: ifOwn(serving), given: m.leaves.Load().given})
	return m.renew()
}

// Refresh renews the issued certificates, and serves what the user's files now hold. After an error in
// those, such as that only one of a pair has been replaced so far, the old certificate stays.
func (m *Material) Refresh() error {
	return errors.Join(m.renew(), m.rereadGiven())
}

func (m *Material) rereadGiven() error {
	m.leaves.changing.Lock()
	defer m.leaves.changing.Unlock()
	next := *m.leaves.Load()
	fresh, err := next.given.reread(m.options.TLS)
	if !fresh.equal(next.given) {
		next.given = fresh
		m.leaves.Store(&next)
		m.options.Logger.Info("serving a new certificate", "file", m.options.TLS.CertFile)
	}
	return err
}

// renew issues again each certificate that is near its end, lacks a name, or has been revoked.
func (m *Material) renew() error {
	m.leaves.changing.Lock()
	defer m.leaves.changing.Unlock()
	now := m.leaves.Load()
	found, all := m.options.Addresses()
	serving, err := servingTemplate(slices.Concat(m.options.Hosts, found))
	if err != nil {
		return err
	}
	next, admin := *now, m.clientTemplate(adminName, []string{user.SystemPrivilegedGroup})
	if next.serving, err = m.keepOrIssue(now.serving, serving, all); err != nil {
		return err
	}
	if next.admin, err = m.keepOrIssue(now.admin, admin, true); err != nil {
		return err
	}
	if next != *now {
		m.leaves.Store(&next)
	}
	return nil
}

// keepOrIssue lets a certificate have further addresses, unless allAddresses says that template has them all.
func (m *Material) keepOrIssue(pair *keyPair, template *x509.Certificate, allAddresses bool) (*keyPair, error) {
	if pair != nil && !NeedsRenewal(pair.cert, m.options.Now()) &&
		slices.Equal(pair.cert.DNSNames, template.DNSNames) &&
		containsAll(pair.cert.IPAddresses, template.IPAddresses, net.IP.Equal) &&
		(!allAddresses || len(pair.cert.IPAddresses) == len(template.IPAddresses)) &&
		containsAll(pair.cert.URIs, template.URIs, func(a, b *url.URL) bool { return a.String() == b.String() }) {
		return pair, nil
	}
	fresh, err := m.issue(template)
	if err == nil {
		m.options.Logger.Debug("issued a certificate", "name", fresh.cert.Subject.CommonName,
			"expires", fresh.cert.NotAfter)
	}
	return fresh, err
}

func containsAll[T any](have, want []T, equal func(T, T) bool) bool {
	for _, wanted := range want {
		if !slices.ContainsFunc(have, func(had T) bool { return equal(had, wanted) }) {
			return false
		}
	}
	return true
}
