package auth

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
)

// ConnContext is the TLS server's http.Server.ConnContext. It lets a client certificate be
// verified once for each connection; without it, that happens for each request.
func ConnContext(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, new(atomic.Pointer[verified]))
}

type connectionKey struct{}

// verified is the outcome for a connection's certificate, which TLS never changes.
type verified struct {
	// by keeps one set of authorities from vouching for another.
	by       *certificates
	response *authenticator.Response
	// until is the earliest expiry in the chain.
	until time.Time
}

type certificates struct {
	roots *x509.CertPool
	now   func() time.Time
}

func (c *certificates) AuthenticateRequest(r *http.Request) (*authenticator.Response, bool, error) {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return nil, false, nil
	}
	now := c.now()
	memo, _ := r.Context().Value(connectionKey{}).(*atomic.Pointer[verified])
	if memo != nil {
		if known := memo.Load(); known != nil && known.by == c && !now.After(known.until) {
			return known.response, true, nil
		}
	}
	chain, err := c.verify(r.TLS.PeerCertificates, now)
	if err != nil {
		return nil, false, err
	}
	response, ok, err := x509request.CommonNameUserConversion(chain)
	if ok && memo != nil {
		until := chain[0].NotAfter
		for _, cert := range chain {
			if cert.NotAfter.Before(until) {
				until = cert.NotAfter
			}
		}
		memo.Store(&verified{by: c, response: response, until: until})
	}
	return response, ok, err
}

func (c *certificates) verify(presented []*x509.Certificate, now time.Time) ([]*x509.Certificate, error) {
	intermediates := x509.NewCertPool()
	for _, cert := range presented[1:] {
		intermediates.AddCert(cert)
	}
	chains, err := presented[0].Verify(x509.VerifyOptions{
		Roots:         c.roots,
		Intermediates: intermediates,
		CurrentTime:   now,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil, fmt.Errorf("client certificate of %q: %w", presented[0].Subject.CommonName, err)
	}
	return chains[0], nil
}
