package kubelet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/kubernetes/pkg/kubelet/client"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// signed is a certificate for one address, and the CA that signed it. As an Authority, it issues itself.
type signed struct {
	chain, key []byte
	pair       tls.Certificate
}

func newSigned(t *testing.T, address string) (s signed) {
	var err error
	s.chain, s.key, err = cert.GenerateSelfSignedCertKey(address, nil, nil)
	must(t, err)
	s.pair, err = tls.X509KeyPair(s.chain, s.key)
	must(t, err)
	return s
}

func (s signed) OwnCAs() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(s.chain)
	return pool
}

func (s signed) IssueClient(string, []string) (*tls.Certificate, error) { return &s.pair, nil }

// call returns the error of a call to a kubelet, or how many certificates that was shown.
func call(t *testing.T, settings config.Kubelet, own, serving, clients signed) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "shown ", len(r.TLS.PeerCertificates))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{serving.pair}, ClientAuth: tls.RequestClientCert, ClientCAs: clients.OwnCAs(),
	}
	server.StartTLS()
	defer server.Close()
	nodes := client.NodeGetterFunc(func(context.Context, string, metav1.GetOptions) (*corev1.Node, error) {
		return &corev1.Node{Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
		}}, nil
	})
	settings.AddressTypes = []string{"InternalIP"}
	must(t, Check(settings))
	connection, err := New(nodes, settings, func() Authority { return own }).GetConnectionInfo(t.Context(), "one")
	must(t, err)
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	response, err := (&http.Client{Transport: connection.Transport}).Get("https://" + connection.Hostname + ":" + port)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return string(body)
}

func TestWhomTheServerTrustsAndWhatItPresents(t *testing.T) {
	cluster, other, elsewhere := newSigned(t, "127.0.0.1"), newSigned(t, "127.0.0.1"), newSigned(t, "elsewhere")
	withMark := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(path, append([]byte("\ufeff"), content...), 0o600))
		return path
	}
	named := config.Kubelet{CAFile: withMark(other.chain)}
	for name, c := range map[string]struct {
		settings              config.Kubelet
		own, serving, clients signed
		want                  string
	}{
		"the cluster's CA":    {own: cluster, serving: cluster, clients: cluster, want: "shown 2"},
		"another's clients":   {own: cluster, serving: cluster, clients: elsewhere, want: "shown 0"},
		"another CA":          {own: cluster, serving: other, want: "bulkhead certificate --node one --host 127.0.0.1"},
		"another address":     {own: elsewhere, serving: elsewhere, want: "cannot validate certificate for 127.0.0.1"},
		"caFile":              {settings: named, own: cluster, serving: other, clients: cluster, want: "shown 0"},
		"caFile alone counts": {settings: named, own: cluster, serving: cluster, want: "a CA in kubelet.caFile"},
		"unverified": {
			settings: config.Kubelet{InsecureSkipVerify: true}, own: cluster, serving: elsewhere, clients: cluster, want: "shown 0",
		},
		"caFile always counts": {
			settings: config.Kubelet{InsecureSkipVerify: true, CAFile: named.CAFile}, serving: elsewhere, want: "is not trusted",
		},
		"a given pair": {
			settings: config.Kubelet{CAFile: named.CAFile, ClientCertFile: named.CAFile, ClientKeyFile: withMark(other.key)},
			serving:  other, clients: other, want: "shown 2",
		},
	} {
		if got := call(t, c.settings, c.own, c.serving, c.clients); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
