package backend

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/frontproxy"
)

func TestAnOpenConnectionIsLeftOnceItsCertificateIsRenewed(t *testing.T) {
	ends := make(chan time.Time, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		ends <- r.TLS.PeerCertificates[0].NotAfter
	}))
	server.EnableHTTP2, server.TLS = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	now := time.Now()
	identity, err := frontproxy.Load(t.TempDir(), func() time.Time { return now })
	if err != nil {
		t.Fatal(err)
	}
	spec := api.APIServiceSpec{Service: api.ServiceReference{Name: "a", Namespace: "b"}, Insecure: true}
	client := &http.Client{Transport: newTransports(Options{Identity: identity}, spec)}
	for range 2 {
		response, err := client.Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if end := <-ends; now.After(end) {
			t.Errorf("at %s, a certificate was presented that ended at %s", now, end)
		}
		now = now.AddDate(2, 0, 0)
	}
}
