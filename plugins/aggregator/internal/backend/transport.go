package backend

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net/http"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
)

// transports reach one extension server. They follow no redirect and use no HTTP proxy.
type transports struct {
	// upgrading speaks only HTTP/1.1, since HTTP/2 has no upgrades.
	usual, upgrading *http.Transport
	// broken fails every request, so that a bad caBundle never means trusting someone else.
	broken error
}

func newTransports(options Options, spec api.APIServiceSpec) *transports {
	t := &transports{}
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
	transport := func(http2 bool) *http.Transport {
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
	t.usual, t.upgrading = transport(true), transport(false)
	return t
}

func (t *transports) RoundTrip(request *http.Request) (*http.Response, error) {
	switch {
	case t.broken != nil:
		return nil, t.broken
	case isUpgrade(request):
		return t.upgrading.RoundTrip(request)
	default:
		return t.usual.RoundTrip(request)
	}
}

func isUpgrade(request *http.Request) bool { return request.Header.Get("Upgrade") != "" }

func (t *transports) closeIdle() {
	t.usual.CloseIdleConnections()
	t.upgrading.CloseIdleConnections()
}
