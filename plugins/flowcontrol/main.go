// Command bulkhead-flowcontrol decides which API requests run, wait or are refused.
package main

import (
	"context"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/inflight"
	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/objects"
	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/priority"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func main() {
	// Decisions are made one at a time, so a second thread would only add a wake-up to each.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	flowcontrol.Serve(plugin.Definition[config.Config, flowcontrol.Controller]{
		Name:     "flowcontrol",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Start:    start,
	})
}

const repairInterval = 10 * time.Second

// start runs the policy that the config chooses.
func start(
	ctx context.Context, env plugin.Env, settings config.Config,
) (plugin.Instance[flowcontrol.Controller], error) {
	instance := plugin.Instance[flowcontrol.Controller]{Details: func(context.Context) []plugin.Detail {
		return []plugin.Detail{
			{Name: "policy", Value: settings.Policy},
			{Name: "maxRequestsInFlight", Value: strconv.Itoa(settings.MaxRequestsInFlight)},
			{Name: "maxMutatingRequestsInFlight", Value: strconv.Itoa(settings.MaxMutatingRequestsInFlight)},
		}
	}}
	if settings.Policy == config.MaxInFlight {
		instance.Service = inflight.New(settings.MaxRequestsInFlight, settings.MaxMutatingRequestsInFlight, env.Metrics)
		return instance, nil
	}

	controller := priority.New(settings.Seats(), env.Metrics)
	keeper := objects.New(env.API, env.Logger, controller.Configure)
	instance.Service = controller
	instance.Hooks = []plugin.Hook{
		{Name: "priority-and-fairness-config-producer", GatesReadiness: true, Run: keeper.Bootstrap},
	}
	instance.Loops = []plugin.Loop{
		{Name: "priority-and-fairness-config-repair", Interval: repairInterval, Run: keeper.Repair},
	}
	instance.Tasks = []plugin.Task{keeper.Task()}
	return instance, keeper.Load(ctx)
}
