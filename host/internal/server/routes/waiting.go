package routes

import (
	"context"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// waitingFor names the earliest step that a start has yet to finish. It is empty if there is none.
func (p *Parts) waitingFor(ctx context.Context) string {
	var plugins, hooks []string
	for _, plugin := range p.Plugins.States() {
		if plugin.Doing != "" || plugin.State == supervisor.Starting {
			plugins = append(plugins, plugin.String())
		}
	}
	if len(plugins) > 0 {
		return strings.Join(plugins, "; ")
	}
	if p.Admission.Check(ctx) != nil {
		return "the caches of authorization and admission to fill"
	}
	for _, hook := range p.Tasks.Status().Hooks {
		if hook.HoldsReadiness {
			hooks = append(hooks, hook.Name)
		}
	}
	if len(hooks) > 0 {
		return "the hooks " + strings.Join(hooks, ", ")
	}
	return ""
}

// LogSlowStart says now and then what the start is waiting for, until that is over.
func (p *Parts) LogSlowStart(ctx context.Context) {
	for pause := StartTimeout; retry.Sleep(ctx, pause); pause = 3 * StartTimeout {
		what := p.waitingFor(ctx)
		if what == "" || p.Gate.IsOpen() && p.Tasks.Ready() {
			return
		}
		waited := time.Since(p.Started).Round(time.Second)
		p.Logger.Info("still starting", "waiting_for", what, "waited", waited.String())
	}
}
