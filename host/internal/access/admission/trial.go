package admission

import (
	"context"
	"errors"
	"net"

	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
)

// try builds a plugin that has no server and is already told to stop. Several plugins look at
// their configuration only once they have been given all that they depend on.
func (c *Config) try(name string) error {
	nowhere := &rest.Config{Host: "http://localhost", Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("the plugin is only being checked")
	}}
	client, err := kubernetes.NewForConfig(nowhere)
	if err != nil {
		return err
	}
	dynamicClient, err := dynamic.NewForConfig(nowhere)
	if err != nil {
		return err
	}
	stopped, stop := context.WithCancel(context.Background())
	stop()
	trial := newBuilder(stopped, Options{
		Config: c, Client: client, Dynamic: dynamicClient, Informers: informers.NewFactory(client),
		Authorizer: authorizerfactory.NewAlwaysDenyAuthorizer(), ServerID: "check",
	})
	initializers, err := trial.initializers()
	if err != nil {
		return err
	}
	_, err = trial.plugin(name, initializers)
	return err
}
