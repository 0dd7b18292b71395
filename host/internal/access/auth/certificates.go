package auth

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
)

// Peer remembers what a connection's certificate, which TLS never changes, has been accepted as. So it
// is verified once for the connection, and requests that are still open can be judged again.
type Peer struct {
	// One certificate can be both, and being accepted as one must not hide that it was the other.
	user, proxy atomic.Pointer[verified]
}

type peerKey struct{}

// WithPeer returns the context for a connection's requests. Without it, each is verified afresh.
func WithPeer(ctx context.Context, peer *Peer) context.Context {
	return context.WithValue(ctx, peerKey{}, peer)
}

type verified struct {
	// roots keeps one set of authorities from vouching for another.
	roots     *x509.CertPool
	presented []*x509.Certificate
	response  *authenticator.Response
	// until is the earliest expiry in the chain.
	until time.Time
}

// Standing is what connections are judged by.
type Standing struct {
	// CAs is nil if they are not to be asked this time.
	CAs     *Keys
	Revoked func(*x509.Certificate) error
}

// Lost says why a certificate that the connection has logged in with is no longer accepted, or is nil.
// As on kube-apiserver, its mere expiry ends no request.
func (p *Peer) Lost(standing Standing, now time.Time) error {
	if user := p.user.Load(); user != nil {
		if err := standing.Revoked(user.presented[0]); err != nil {
			return err
		}
	}
	if standing.CAs == nil {
		return nil
	}
	if err := reverify(&p.user, standing.CAs.ClientCAs, now); err != nil {
		return err
	}
	return reverify(&p.proxy, standing.CAs.ProxyCAs, now)
}

func reverify(memo *atomic.Pointer[verified], roots *x509.CertPool, now time.Time) error {
	known := memo.Load()
	if known == nil || known.roots == roots {
		return nil
	}
	if now.After(known.until) {
		now = known.until
	}
	again, err := verify(known.presented, roots, now)
	if again != nil {
		memo.CompareAndSwap(known, again)
	}
	return err
}

type certificates struct {
	roots *x509.CertPool
	now   func() time.Time
	// ofUsers is false for front proxies. revoked may be nil.
	ofUsers bool
	revoked func(*http.Request, *x509.Certificate) error
}

func (c *certificates) AuthenticateRequest(r *http.Request) (_ *authenticator.Response, _ bool, err error) {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return nil, false, nil
	}
	memo, now := c.memoOf(r), c.now()
	known := memo.Load()
	fresh := known == nil || known.roots != c.roots || now.After(known.until)
	if fresh {
		if known, err = verify(r.TLS.PeerCertificates, c.roots, now); known == nil {
			return nil, false, err
		}
	}
	if c.revoked != nil {
		if err := c.revoked(r, known.presented[0]); err != nil {
			return nil, false, err
		}
	}
	if fresh {
		memo.Store(known)
	}
	return known.response, true, nil
}

func (c *certificates) memoOf(r *http.Request) *atomic.Pointer[verified] {
	peer, known := r.Context().Value(peerKey{}).(*Peer)
	if !known {
		peer = &Peer{}
	}
	if c.ofUsers {
		return &peer.user
	}
	return &peer.proxy
}

// verify returns nil with no error for a good certificate that names nobody.
func verify(presented []*x509.Certificate, roots *x509.CertPool, now time.Time) (*verified, error) {
	options := x509.VerifyOptions{
		Roots:         roots,
		Intermediates: x509.NewCertPool(),
		CurrentTime:   now,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if roots == nil {
		options.Roots = x509.NewCertPool() // Nil would stand for the system's.
	}
	for _, cert := range presented[1:] {
		options.Intermediates.AddCert(cert)
	}
	chains, err := presented[0].Verify(options)
	if err != nil {
		return nil, fmt.Errorf("client certificate of %q: %w", presented[0].Subject.CommonName, err)
	}
	response, ok, err := x509request.CommonNameUserConversion(chains[0])
	if !ok {
		return nil, err
	}
	known := &verified{roots: roots, presented: presented, response: response, until: presented[0].NotAfter}
	for _, cert := range chains[0] {
		if cert.NotAfter.Before(known.until) {
			known.until = cert.NotAfter
		}
	}
	return known, nil
}
