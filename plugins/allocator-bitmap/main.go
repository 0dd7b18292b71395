// Command bulkhead-allocator-bitmap hands out the cluster IPs and node ports of Services.
package main

import (
	"context"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/repair"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

func main() {
	allocator.Serve(plugin.Definition[config.Config, allocator.Allocator]{
		Name:     "allocator-bitmap",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Start:    start,
	})
}

// start does no I/O: the first repair pass, or the first call, reads the bitmaps.
func start(_ context.Context, env plugin.Env, settings config.Config) (plugin.Instance[allocator.Allocator], error) {
	var instance plugin.Instance[allocator.Allocator]
	spaces, err := settings.Spaces()
	if err != nil {
		return instance, err
	}
	layout, err := stored.NewLayout(env)
	if err != nil {
		return instance, err
	}
	store, err := storage.Dial(env.StorageSocket)
	if err != nil {
		return instance, err
	}
	reporter := newReporter(env)
	service := newBitmaps(store, layout, spaces, reporter.report, env.Logger)
	env.Metrics.MustRegister(reporter.findings, usageCollector{service})

	instance.Service, instance.Details = service, service.details
	instance.Stop = func(context.Context) error { return store.Close() }
	schedule := func(name string, ranges []*repair.Range) {
		pass := func(ctx context.Context) error { return service.repairer.Pass(ctx, ranges...) }
		instance.Hooks = append(instance.Hooks, plugin.Hook{Name: name, GatesReadiness: true, Run: pass})
		loop := plugin.Loop{Name: name, Interval: time.Duration(settings.RepairInterval), Run: skipFirst(pass)}
		instance.Loops = append(instance.Loops, loop)
	}
	ports := len(service.ranges) - 1
	schedule("repair-service-ips", service.ranges[:ports])
	schedule("repair-node-ports", service.ranges[ports:])
	return instance, nil
}

// skipFirst drops a loop's first pass, which would follow the hook's with no pause.
func skipFirst(pass func(context.Context) error) func(context.Context) error {
	first := true
	return func(ctx context.Context) error {
		if first {
			first = false
			return nil
		}
		return pass(ctx)
	}
}
