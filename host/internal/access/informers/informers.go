// Package informers gives the host a client of its own API, and the caches that authorization
// and admission read.
package informers

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// userAgent names the field manager of all that the host writes. It is kube-apiserver's, so that
// those objects have one owner whichever server opens the storage.
const userAgent = "kube-apiserver/bulkhead"

// Loopback is the host's view of its own API.
type Loopback struct {
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	// Factory's objects are trimmed to the fields that authorization and admission read.
	Factory informers.SharedInformerFactory
	// Informing is the life of the factory's informers, whenever they are started. StopInforming ends it.
	Informing     context.Context
	StopInforming context.CancelFunc

	transport *http.Transport
}

// New builds the clients and the factory for the host's internal socket, which serves plain HTTP, and
// its bearer token there. Nothing connects until it is used.
func New(socket, token string) (*Loopback, error) {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     30 * time.Second,
	}
	config := &rest.Config{
		Host:           "http://localhost",
		BearerToken:    token,
		UserAgent:      userAgent,
		Transport:      policyTransport{transport},
		QPS:            -1,
		WarningHandler: rest.NoWarnings{},
		ContentConfig: rest.ContentConfig{
			ContentType:        runtime.ContentTypeProtobuf,
			AcceptContentTypes: runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON,
		},
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("building the host's client: %w", err)
	}
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("building the host's dynamic client: %w", err)
	}
	l := &Loopback{Client: client, Dynamic: dynamicClient, Factory: NewFactory(client), transport: transport}
	l.Informing, l.StopInforming = context.WithCancel(context.Background())
	return l, nil
}

// Close ends the informers, waits for them, and drops idle connections.
func (l *Loopback) Close() {
	l.StopInforming()
	l.Factory.Shutdown()
	l.transport.CloseIdleConnections()
}
