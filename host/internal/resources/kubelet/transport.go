package kubelet

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/util/cert"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// ownName is who the server is to the kubelets of its own CA. The name is reserved, so a node that
// gives the server's address as its own can't have the certificate used on the API.
const ownName = identity.Prefix + "kubelet-client"

// Authority is the cluster's own CA.
type Authority interface {
	OwnCAs() *x509.CertPool
	IssueClient(name string, groups []string) (*tls.Certificate, error)
}

// credentials are read at each handshake, so that a renewal needs no restart.
type credentials struct {
	settings config.Kubelet
	own      func() Authority
	roots    lastGood[x509.CertPool]
	pair     lastGood[tls.Certificate]
}

// lastGood bridges the moment in which a file is being replaced.
type lastGood[T any] struct{ value atomic.Pointer[T] }

func (l *lastGood[T]) or(fresh *T, err error) (*T, error) {
	if err == nil {
		l.value.Store(fresh)
	} else if last := l.value.Load(); last != nil {
		return last, nil
	}
	return fresh, err
}

func readRoots(settings config.Kubelet) (roots *x509.CertPool, err error) {
	text, err := textfile.Read(settings.CAFile)
	if err == nil {
		roots, err = cert.NewPoolFromBytes(text)
	}
	if err != nil {
		return nil, fmt.Errorf("kubelet.caFile %s: %w", settings.CAFile, err)
	}
	return roots, nil
}

func readPair(settings config.Kubelet) (*tls.Certificate, error) {
	chain, chainErr := textfile.Read(settings.ClientCertFile)
	key, keyErr := textfile.Read(settings.ClientKeyFile)
	var pair tls.Certificate
	err := errors.Join(chainErr, keyErr)
	if err == nil {
		pair, err = tls.X509KeyPair(chain, key)
	}
	if err != nil {
		return nil, fmt.Errorf("kubelet.clientCertFile %s and kubelet.clientKeyFile %s: %w",
			settings.ClientCertFile, settings.ClientKeyFile, err)
	}
	return &pair, nil
}

func (c *credentials) trustsOwnCA() bool {
	return c.settings.CAFile == "" && !c.settings.InsecureSkipVerify
}

// transport leaves the kubelet's certificate to verify, which may be nil. Exec and port-forward use
// only a transport's TLS settings, so that is the one place from which every caller gets our error.
func (c *credentials) transport(verify func(tls.ConnectionState) error) *http.Transport {
	return utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: &tls.Config{
		MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: verify,
		GetClientCertificate: c.present,
	}})
}

func (c *credentials) present(asked *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if c.settings.ClientCertFile != "" {
		return c.pair.or(readPair(c.settings))
	}
	if c.trustsOwnCA() {
		own, err := c.own().IssueClient(ownName, []string{user.SystemPrivilegedGroup})
		if err != nil || asked.SupportsCertificate(own) == nil {
			return own, err
		}
	}
	return &tls.Certificate{}, nil
}

// verifier accepts a certificate for the target's address.
func (c *credentials) verifier(to target) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) (err error) {
		if to.host == "" { // Verify would then accept any name.
			return fmt.Errorf("node %s has an empty address in its status", to.node)
		}
		options := x509.VerifyOptions{DNSName: to.host, Intermediates: x509.NewCertPool()}
		for _, intermediate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		advice := "give it a certificate for that address from a CA in kubelet.caFile"
		if c.trustsOwnCA() {
			options.Roots = c.own().OwnCAs()
			advice = fmt.Sprintf("give it the certificate that 'bulkhead certificate --node %s --host %s' prints, "+
				"or set kubelet.caFile to the CA of the one that it has; "+
				"kubelet.insecureSkipVerify: true would accept any", to.node, to.host)
		} else if options.Roots, err = c.roots.or(readRoots(c.settings)); err != nil {
			return err
		}
		if _, err := state.PeerCertificates[0].Verify(options); err != nil {
			return fmt.Errorf("the kubelet of node %s at %s is not trusted (%w): %s", to.node, to.host, err, advice)
		}
		return nil
	}
}
