// Package aggregator puts the plugin together.
package aggregator

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/backend"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/frontproxy"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/registration"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// aggregator is the plugin's delegate.
type aggregator struct {
	*table
	registrar *registration.Registrar
	publisher *frontproxy.Publisher
	watch     func()

	// host is set when introduced closes.
	host       atomic.Pointer[delegate.Host]
	introduced chan struct{}
}

// Start reads or makes the front-proxy certificates. All that needs the API waits for the hooks.
func Start(ctx context.Context, env plugin.Env, settings config.Config) (plugin.Instance[delegate.Delegate], error) {
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	return start(ctx, env, settings, dialer.DialContext)
}

func start(ctx context.Context, env plugin.Env, settings config.Config, dial func(context.Context, string, string) (net.Conn, error)) (plugin.Instance[delegate.Delegate], error) {
	identity, err := settings.Identity(env.DataDir)
	if err != nil {
		return plugin.Instance[delegate.Delegate]{}, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	client := api.NewClient(env.API, env.Logger)
	services := api.NewMirror[api.APIService](client, api.APIServices, nil)
	a := &aggregator{
		table: newTable(ctx, backend.Options{
			Client: client, Services: services, Identity: identity, Dial: dial, Logger: env.Logger,
			ToEndpoints: settings.Routing == config.Endpoints, ProbeInterval: time.Duration(settings.ProbeInterval),
		}),
		registrar:  registration.New(ctx, client, services, env.Logger),
		publisher:  frontproxy.NewPublisher(ctx, client, identity, env.Logger),
		watch:      sync.OnceFunc(func() { go services.Run(ctx) }),
		introduced: make(chan struct{}),
	}
	return plugin.Instance[delegate.Delegate]{
		Service: a,
		// Only the routes decide how a request is answered, so only they hold up readiness.
		Hooks: []plugin.Hook{
			{Name: "apiservice-registration-controller", GatesReadiness: true, Run: func(ctx context.Context) error {
				a.watch()
				return services.Await(ctx)
			}},
			{Name: "kube-apiserver-autoregistration", Run: a.withHost(func(ctx context.Context, host delegate.Host) error {
				return a.registrar.Start(ctx, host.Builtin)
			})},
			{Name: "start-cluster-authentication-info-controller", Run: a.withHost(func(ctx context.Context, host delegate.Host) error {
				return a.publisher.Publish(ctx, host.ClientCAs)
			})},
		},
		Details: a.details,
		Stop: func(context.Context) error {
			stop()
			return nil
		},
	}, env.Metrics.Register(collector{a.table})
}

// Routes implements delegate.Delegate.
func (a *aggregator) Routes(ctx context.Context, host delegate.Host, push func([]delegate.Route)) error {
	if a.host.Swap(&host) == nil {
		close(a.introduced)
	} else {
		// The host's client CAs may have changed. The publisher logs a failure, and tries again.
		go func() { _ = a.publisher.Publish(ctx, host.ClientCAs) }()
	}
	return a.follow(ctx, host.Builtin, push)
}

// withHost makes a hook wait for the host to describe itself.
func (a *aggregator) withHost(run func(context.Context, delegate.Host) error) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-a.introduced:
			return run(ctx, *a.host.Load())
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
