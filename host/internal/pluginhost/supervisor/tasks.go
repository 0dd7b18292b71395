package supervisor

import (
	"context"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// tasks turns what the process declared into calls to it. A hook waits for the gating hooks before
// it, and a loop or task for all of them. Nothing waits for a hook that does not gate.
func (p *process) tasks(slot string) tasks.Set {
	var declared tasks.Set
	var gates []string
	for _, hook := range p.declared.GetHooks() {
		name := slot + "/" + hook.GetName()
		declared.Hooks = append(declared.Hooks, tasks.Hook{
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
		declared.Loops = append(declared.Loops, tasks.Loop{
			Name:     slot + "/" + loop.GetName(),
			Interval: time.Duration(loop.GetIntervalNanos()),
			After:    gates,
			Run: func(ctx context.Context) error {
				_, err := p.lifecycle.RunLoop(ctx, &bulkheadv1.RunLoopRequest{Name: loop.GetName()})
				return p.explain(ctx, err)
			},
		})
	}
	for _, task := range p.declared.GetTasks() {
		declared.Tasks = append(declared.Tasks, tasks.Task{
			Name:  slot + "/" + task.GetName(),
			After: gates,
			Run: func(ctx context.Context) error {
				_, err := p.lifecycle.RunTask(ctx, &bulkheadv1.RunTaskRequest{Name: task.GetName()})
				return p.explain(ctx, err)
			},
		})
	}
	return declared
}
