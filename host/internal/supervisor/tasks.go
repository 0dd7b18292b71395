package supervisor

import (
	"context"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/lifecycle"
	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// tasks turns what the process declared into calls to it. A hook waits for the gating hooks before
// it, and a loop for all of them. Nothing waits for a hook that does not gate.
func (p *process) tasks(slot string) lifecycle.Tasks {
	var tasks lifecycle.Tasks
	var gates []string
	for _, hook := range p.declared.GetHooks() {
		name := slot + "/" + hook.GetName()
		tasks.Hooks = append(tasks.Hooks, lifecycle.Hook{
			Name:           name,
			GatesReadiness: hook.GetGatesReadiness(),
			After:          slices.Clone(gates),
			Run: func(ctx context.Context) error {
				_, err := p.lifecycle.RunHook(ctx, &bulkheadv1.RunHookRequest{Name: hook.GetName()})
				return p.explain(ctx, err)
			},
		})
		if hook.GetGatesReadiness() {
			gates = append(gates, name)
		}
	}
	for _, loop := range p.declared.GetLoops() {
		tasks.Loops = append(tasks.Loops, lifecycle.Loop{
			Name:     slot + "/" + loop.GetName(),
			Interval: time.Duration(loop.GetIntervalNanos()),
			After:    gates,
			Run: func(ctx context.Context) error {
				_, err := p.lifecycle.RunLoop(ctx, &bulkheadv1.RunLoopRequest{Name: loop.GetName()})
				return p.explain(ctx, err)
			},
		})
	}
	return tasks
}
