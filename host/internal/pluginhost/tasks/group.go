package tasks

import (
	"fmt"
	"slices"
	"time"
)

// rerunGrace is how long a gating hook may take in a plugin's new process before the server turns
// unready. What the hook did for the old process mostly still holds, and every host behind a load
// balancer may be replacing the plugin at the same moment.
const rerunGrace = 10 * time.Second

// hookRun, loopRun and taskRun are work with its progress, which the Runner's mutex guards.
type hookRun struct {
	HookStatus
	work         Hook
	succeeded    chan struct{}
	excusedUntil time.Time
}

type loopRun struct {
	LoopStatus
	work Loop
}

type taskRun struct {
	TaskStatus
	work Task
}

func (h *hookRun) holdsReadiness() bool {
	return h.GatesReadiness && h.State != Succeeded && !time.Now().Before(h.excusedUntil)
}

func newGroup(owner string, work Set) (*group, error) {
	g := &group{owner: owner, ended: make(chan struct{})}
	for _, hook := range work.Hooks {
		if err := g.declare("hook", hook.Name, hook.After); err != nil {
			return nil, err
		}
		status := HookStatus{Name: hook.Name, Owner: owner, State: Waiting, GatesReadiness: hook.GatesReadiness}
		g.hooks = append(g.hooks, &hookRun{HookStatus: status, work: hook, succeeded: make(chan struct{})})
	}
	for _, loop := range work.Loops {
		if err := g.declare("loop", loop.Name, loop.After); err != nil {
			return nil, err
		}
		if loop.Interval <= 0 {
			return nil, fmt.Errorf("loop %q needs a positive interval", loop.Name)
		}
		status := LoopStatus{Name: loop.Name, Owner: owner, State: Waiting, Interval: loop.Interval}
		g.loops = append(g.loops, &loopRun{status, loop})
	}
	for _, task := range work.Tasks {
		if err := g.declare("task", task.Name, task.After); err != nil {
			return nil, err
		}
		g.tasks = append(g.tasks, &taskRun{TaskStatus{Name: task.Name, Owner: owner, State: Waiting}, task})
	}
	return g, nil
}

// declare lets work come only after hooks that are already in the group, which rules out cycles.
func (g *group) declare(kind, name string, after []string) error {
	label := fmt.Sprintf("%s %q", kind, name)
	if slices.Contains(g.labels, label) {
		return fmt.Errorf("%s is declared twice", label)
	}
	g.labels = append(g.labels, label)
	for _, earlier := range after {
		if g.hook(earlier) == nil {
			return fmt.Errorf("%q comes after %q, which is not an earlier hook of %s", name, earlier, g.owner)
		}
	}
	return nil
}

func (g *group) hook(name string) *hookRun {
	return find(g.hooks, func(hook *hookRun) bool { return hook.Name == name })
}

func find[T any](runs []*T, wanted func(*T) bool) *T {
	if i := slices.IndexFunc(runs, wanted); i >= 0 {
		return runs[i]
	}
	return nil
}

// inherit carries over what outlasts a process. An unfinished hook keeps the deadline that it had,
// so that a crash loop can't renew its grace for ever.
func (g *group) inherit(old *group) {
	for _, hook := range g.hooks {
		if before := old.hook(hook.Name); before != nil {
			hook.excusedUntil = before.excusedUntil
			if before.State == Succeeded {
				hook.excusedUntil = time.Now().Add(rerunGrace)
			}
		}
	}
	for _, loop := range g.loops {
		if before := find(old.loops, func(l *loopRun) bool { return l.Name == loop.Name }); before != nil {
			loop.Passes, loop.Failures, loop.LastPass = before.Passes, before.Failures, before.LastPass
		}
	}
	for _, task := range g.tasks {
		if before := find(old.tasks, func(t *taskRun) bool { return t.Name == task.Name }); before != nil {
			task.Restarts = before.Restarts
		}
	}
}
