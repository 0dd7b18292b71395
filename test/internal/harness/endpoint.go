package harness

import (
	"fmt"
	"io"
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Endpoint is how clients reach an API server, be it Bulkhead or the reference.
type Endpoint struct {
	URL string // https://127.0.0.1:PORT
	CA  []byte // PEM
}

// Config returns client settings for the user, with client-side rate limits off.
func (e Endpoint) Config(user User) *rest.Config {
	return &rest.Config{
		Host:            e.URL,
		BearerToken:     user.Token(),
		TLSClientConfig: rest.TLSClientConfig{CAData: e.CA},
		QPS:             -1,
	}
}

// Client returns a typed client for the user.
func (e Endpoint) Client(user User) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(e.Config(user))
}

// Dynamic returns a dynamic client for the user.
func (e Endpoint) Dynamic(user User) dynamic.Interface {
	return dynamic.NewForConfigOrDie(e.Config(user))
}

// WriteKubeconfig writes a kubeconfig for the user to path.
func (e Endpoint) WriteKubeconfig(path string, user User) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: e.URL, CertificateAuthorityData: e.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: user.Token()}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path)
}

// probeAPI asks for a path that must answer 200.
func probeAPI(config *rest.Config, path string) error {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	defer utilnet.CloseIdleConnectionsFor(client.Transport)
	return probe(client.Transport, config.Host+path)
}

func probe(transport http.RoundTripper, url string) error {
	client := http.Client{Transport: transport, Timeout: 10 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s: %s", url, response.Status, body)
	}
	return err
}
