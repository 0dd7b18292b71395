// Command bulkhead-aggregator serves APIs from extension servers, as APIService objects direct.
package main

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/backend"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/frontproxy"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/registration"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func main() {
	delegate.Serve(plugin.Definition[config.Config, delegate.Delegate]{
		Name:     "aggregator",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Files:    config.Config.Files,
		Start:    start,
	})
}

type instance = plugin.Instance[delegate.Delegate]

// start reads or makes the front-proxy certificates. All that needs the API waits for the hooks and tasks.
func start(ctx context.Context, env plugin.Env, settings config.Config) (instance, error) {
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	return startDialing(ctx, env, settings, dialer.DialContext)
}

func startDialing(ctx context.Context, env plugin.Env, settings config.Config, dial backend.Dial) (instance, error) {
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
			kube.Task("local-apiservices", a.locals.Run, a.onceIntroduced(a.register)),
			kube.Task("authentication-configmap", a.onceIntroduced(a.publisher.Run)),
		},
		Details: a.details,
		Stop: func(context.Context) error {
			stop()
			return nil
		},
	}, env.Metrics.Register(prometheus.CollectorFunc(a.collectAvailability))
}
