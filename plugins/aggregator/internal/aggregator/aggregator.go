// Package aggregator puts the plugin together.
package aggregator

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/backend"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/frontproxy"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/registration"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// aggregator is the plugin's delegate.
type aggregator struct {
	*table
	registrar *registration.Registrar
	publisher *frontproxy.Publisher

	// builtin is set when introduced closes.
	builtin    []delegate.API
	introduce  sync.Once
	introduced chan struct{}
}

type instance = plugin.Instance[delegate.Delegate]

// Start reads or makes the front-proxy certificates. All that needs the API waits for the hooks and tasks.
func Start(ctx context.Context, env plugin.Env, settings config.Config) (plugin.Instance[delegate.Delegate], error) {
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	return start(ctx, env, settings, dialer.DialContext)
}

func start(ctx context.Context, env plugin.Env, settings config.Config, dial backend.Dial) (instance, error) {
	identity, err := settings.Identity(env.DataDir)
	if err != nil {
		return instance{}, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	client := kube.NewClient(env.API, api.UserAgent)
	services := kube.NewMirror(client, kube.Collection{Path: api.APIServices},
		kube.MirrorOptions[*api.APIService]{Unreadable: kube.StandInForUnreadable, Logger: env.Logger})
	a := &aggregator{
		table: newTable(ctx, backend.Options{
			Client: client, Services: services, Identity: identity, Dial: dial, Logger: env.Logger,
			ToEndpoints: settings.Routing == config.Endpoints, ProbeInterval: time.Duration(settings.ProbeInterval),
		}),
		registrar:  registration.New(client, services, env.Logger),
		publisher:  frontproxy.NewPublisher(client, identity, env.Logger),
		introduced: make(chan struct{}),
	}
	// This mirror is no task: the gating hook needs it, and so do the requests of a process that is draining.
	watchServices := sync.OnceFunc(func() { go services.Run(ctx) })
	return instance{
		Service: a,
		// Only the routes decide how a request is answered, so only they hold up readiness.
		Hooks: []plugin.Hook{
			{Name: "apiservice-registration-controller", GatesReadiness: true, Run: func(ctx context.Context) error {
				watchServices()
				return services.Await(ctx)
			}},
			{Name: "kube-apiserver-autoregistration", Run: a.registrar.Settle},
			{Name: "start-cluster-authentication-info-controller", Run: a.publisher.Settle},
		},
		Tasks: []plugin.Task{
			kube.Task("local-apiservices", a.locals.Run, a.register),
			kube.Task("authentication-configmap", a.publish),
		},
		Details: a.details,
		Stop: func(context.Context) error {
			stop()
			return nil
		},
	}, env.Metrics.Register(availabilityMetric{a.table})
}

// Routes implements delegate.Delegate.
func (a *aggregator) Routes(ctx context.Context, host delegate.Host, push func([]delegate.Route)) error {
	a.publisher.SetClientCAs(host.ClientCAs) // They may differ from one call to the next.
	a.introduce.Do(func() {
		a.builtin = host.Builtin
		close(a.introduced)
	})
	return a.follow(ctx, host.Builtin, push)
}

func (a *aggregator) register(ctx context.Context) {
	if a.awaitHost(ctx) {
		a.registrar.Run(ctx, a.builtin)
	}
}

func (a *aggregator) publish(ctx context.Context) {
	if a.awaitHost(ctx) {
		a.publisher.Run(ctx)
	}
}

// awaitHost reports whether the host has described itself before ctx ended.
func (a *aggregator) awaitHost(ctx context.Context) bool {
	select {
	case <-a.introduced:
		return true
	case <-ctx.Done():
		return false
	}
}
