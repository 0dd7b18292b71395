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
	Hook
	succeeded    chan struct{}
	state        State
	attempts     int
	lastError    string
	excusedUntil time.Time
}

type loopRun struct {
	Loop
	state            State
	passes, failures int
	lastPass         time.Time
	lastError        string
}

type taskRun struct {
	Task
	state     State
	restarts  int
	lastError string
}

func (h *hookRun) holdsReadiness() bool {
	return h.GatesReadiness && h.state != Succeeded && !time.Now().Before(h.excusedUntil)
}

func newGroup(owner string, work Set) (*group, error) {
	g := &group{owner: owner, ended: make(chan struct{})}
	for _, hook := range work.Hooks {
		if g.hook(hook.Name) != nil {
			return nil, fmt.Errorf("hook %q is declared twice", hook.Name)
		}
		if err := g.checkAfter(hook.Name, hook.After); err != nil {
			return nil, err
		}
		g.hooks = append(g.hooks, &hookRun{Hook: hook, succeeded: make(chan struct{}), state: Waiting})
	}
	for _, loop := range work.Loops {
		if g.loop(loop.Name) != nil {
			return nil, fmt.Errorf("loop %q is declared twice", loop.Name)
		}
		if loop.Interval <= 0 {
			return nil, fmt.Errorf("loop %q needs a positive interval", loop.Name)
		}
		if err := g.checkAfter(loop.Name, loop.After); err != nil {
			return nil, err
		}
		g.loops = append(g.loops, &loopRun{Loop: loop, state: Waiting})
	}
	for _, task := range work.Tasks {
		if g.task(task.Name) != nil {
			return nil, fmt.Errorf("task %q is declared twice", task.Name)
		}
		if err := g.checkAfter(task.Name, task.After); err != nil {
			return nil, err
		}
		g.tasks = append(g.tasks, &taskRun{Task: task, state: Waiting})
	}
	return g, nil
}

// checkAfter allows only hooks that are already in the group, which rules out cycles.
func (g *group) checkAfter(waiter string, after []string) error {
	for _, name := range after {
		if g.hook(name) == nil {
			return fmt.Errorf("%q comes after %q, which is not an earlier hook of %s", waiter, name, g.owner)
		}
	}
	return nil
}

func (g *group) hook(name string) *hookRun {
	return find(g.hooks, func(hook *hookRun) bool { return hook.Name == name })
}

func (g *group) loop(name string) *loopRun {
	return find(g.loops, func(loop *loopRun) bool { return loop.Name == name })
}

func (g *group) task(name string) *taskRun {
	return find(g.tasks, func(task *taskRun) bool { return task.Name == name })
}

func find[T any](runs []*T, wanted func(*T) bool) *T {
	if i := slices.IndexFunc(runs, wanted); i >= 0 {
		return runs[i]
	}
	return nil
}

// sharedName describes a hook, loop or task that both groups have, if there is one.
func (g *group) sharedName(other *group) string {
	for _, hook := range g.hooks {
		if other.hook(hook.Name) != nil {
			return fmt.Sprintf("hook %q", hook.Name)
		}
	}
	for _, loop := range g.loops {
		if other.loop(loop.Name) != nil {
			return fmt.Sprintf("loop %q", loop.Name)
		}
	}
	for _, task := range g.tasks {
		if other.task(task.Name) != nil {
			return fmt.Sprintf("task %q", task.Name)
		}
	}
	return ""
}

// inherit carries over what outlasts a process. An unfinished hook keeps the deadline that it had,
// so that a crash loop can't renew its grace for ever.
func (g *group) inherit(old *group) {
	for _, hook := range g.hooks {
		if before := old.hook(hook.Name); before != nil {
			hook.excusedUntil = before.excusedUntil
			if before.state == Succeeded {
				hook.excusedUntil = time.Now().Add(rerunGrace)
			}
		}
	}
	for _, loop := range g.loops {
		if before := old.loop(loop.Name); before != nil {
			loop.passes, loop.failures, loop.lastPass = before.passes, before.failures, before.lastPass
		}
	}
	for _, task := range g.tasks {
		if before := old.task(task.Name); before != nil {
			task.restarts = before.restarts
		}
	}
}
