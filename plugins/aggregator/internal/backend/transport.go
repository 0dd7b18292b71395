package backend

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/frontproxy"
)

// transports reach one extension server. They follow no redirect and use no HTTP proxy.
type transports struct {
	identity *frontproxy.Identity
	build    func(http2 bool) *http.Transport
	pools    atomic.Pointer[pools]
	// broken fails every request, so that a bad caBundle never means trusting someone else.
	broken error
}

// pools hold the connections that were opened while presented was the client certificate.
type pools struct {
	presented *x509.Certificate
	// upgrading speaks only HTTP/1.1, since HTTP/2 has no upgrades.
	usual, upgrading *http.Transport
}

func newTransports(options Options, spec api.APIServiceSpec) *transports {
	t := &transports{identity: options.Identity}
	config := &tls.Config{
		MinVersion:           tls.VersionTLS12,
		ServerName:           spec.Service.Name + "." + spec.Service.Namespace + ".svc",
		InsecureSkipVerify:   spec.Insecure,
		GetClientCertificate: options.Identity.Certificate,
	}
	if spec.CABundle != "" {
		config.RootCAs = x509.NewCertPool()
		bundle, err := base64.StdEncoding.DecodeString(spec.CABundle)
		if err != nil || !config.RootCAs.AppendCertsFromPEM(bundle) {
			t.broken = errors.New("spec.caBundle holds no PEM certificate")
		}
	}
	t.build = func(http2 bool) *http.Transport {
		return &http.Transport{
			DialContext:         options.Dial,
			TLSClientConfig:     config.Clone(),
			TLSHandshakeTimeout: 10 * time.Second,
			DisableCompression:  true,
			MaxIdleConnsPerHost: 25,
			IdleConnTimeout:     90 * time.Second,
			ForceAttemptHTTP2:   http2,
			HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		}
	}
	return t
}

// current leaves the old connections to their open requests, and then to their idle timeout.
func (t *transports) current() *pools {
	presented, old := t.identity.Current(), t.pools.Load()
	if old == nil || !old.presented.Equal(presented) {
		t.pools.CompareAndSwap(old, &pools{presented: presented, usual: t.build(true), upgrading: t.build(false)})
	}
	return t.pools.Load()
}

func (t *transports) RoundTrip(request *http.Request) (*http.Response, error) {
	switch {
	case t.broken != nil:
		return nil, t.broken
	case isUpgrade(request):
		return t.current().upgrading.RoundTrip(request)
	default:
		return t.current().usual.RoundTrip(request)
	}
}

func isUpgrade(request *http.Request) bool { return request.Header.Get("Upgrade") != "" }

func (t *transports) closeIdle() {
	if open := t.pools.Load(); open != nil {
		open.usual.CloseIdleConnections()
		open.upgrading.CloseIdleConnections()
	}
}
