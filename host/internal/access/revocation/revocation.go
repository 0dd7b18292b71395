// Package revocation shuts a user's client certificates out, on every host.
//
// Each revocation has a random ID. A certificate carries, as marks, the IDs of all its user's revocations
// at the time of its issue, and it is refused if it lacks one. So no clock decides, a host that has not yet
// heard of a revocation accepts what was issued after it, and any two lists merge by their union. Times or
// counters would fail where clocks differ, or where a restore lets a number be given twice.
//
// The store has one key for each revocation, which never changes. Each host also keeps all that it has
// seen in a file, and writes back what a store that has gone back in time lacks.
package revocation

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"
	"time"
)

// Revocation ends all certificates of a user that were issued before it.
type Revocation struct {
	User string `json:"user"`
	ID   string `json:"id"`
	// Time and By are only for people to read.
	Time time.Time `json:"time,omitzero"`
	By   string    `json:"by,omitempty"`
}

const markScheme, markPrefix = "urn", "bulkhead:after-revocation:"

// Mark is the URI that a later certificate has among its alternative names.
func (r Revocation) Mark() *url.URL { return &url.URL{Scheme: markScheme, Opaque: markPrefix + r.ID} }

// set holds revocations by user. It is never changed once it is shared.
type set map[string][]Revocation

func (s set) has(r Revocation) bool {
	return slices.ContainsFunc(s[r.User], func(held Revocation) bool { return held.ID == r.ID })
}

func (s set) all() []Revocation {
	all := []Revocation{}
	for _, ofUser := range s {
		all = append(all, ofUser...)
	}
	slices.SortFunc(all, func(a, b Revocation) int {
		return cmp.Or(cmp.Compare(a.User, b.User), a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID))
	})
	return all
}

func setOf(revocations []Revocation) set {
	s := set{}
	for _, r := range revocations {
		if !s.has(r) {
			s[r.User] = append(s[r.User], r)
		}
	}
	return s
}

// All returns what this host knows, by user and then by time.
func (l *List) All() []Revocation { return l.known.Load().all() }

// Marks returns what a new certificate of the user must carry.
func (l *List) Marks(user string) (marks []*url.URL) {
	for _, r := range (*l.known.Load())[user] {
		marks = append(marks, r.Mark())
	}
	return marks
}

// Check fails if this host knows cert to be revoked, whoever has issued it.
func (l *List) Check(cert *x509.Certificate) error {
	user := cert.Subject.CommonName
	for _, r := range (*l.known.Load())[user] {
		isMark := func(uri *url.URL) bool { return uri.Scheme == markScheme && uri.Opaque == markPrefix+r.ID }
		if !slices.ContainsFunc(cert.URIs, isMark) {
			return fmt.Errorf("the client certificate of %q has been revoked", user)
		}
	}
	return nil
}
