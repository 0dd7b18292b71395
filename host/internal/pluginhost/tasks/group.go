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

// hookRun and loopRun are tasks with their progress, which the Runner's mutex guards.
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

func (h *hookRun) holdsReadiness() bool {
	return h.GatesReadiness && h.state != Succeeded && !time.Now().Before(h.excusedUntil)
}

func newGroup(owner string, tasks Set) (*group, error) {
	g := &group{owner: owner, ended: make(chan struct{})}
	for _, hook := range tasks.Hooks {
		if g.hook(hook.Name) != nil {
			return nil, fmt.Errorf("hook %q is declared twice", hook.Name)
		}
		if err := g.checkAfter(hook.Name, hook.After); err != nil {
			return nil, err
		}
		g.hooks = append(g.hooks, &hookRun{Hook: hook, succeeded: make(chan struct{}), state: Waiting})
	}
	for _, loop := range tasks.Loops {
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
	return g, nil
}

// checkAfter allows only hooks that are already in the group, which rules out cycles.
func (g *group) checkAfter(task string, after []string) error {
	for _, name := range after {
		if g.hook(name) == nil {
			return fmt.Errorf("%q comes after %q, which is not an earlier hook of %s", task, name, g.owner)
		}
	}
	return nil
}

func (g *group) hook(name string) *hookRun {
	if i := slices.IndexFunc(g.hooks, func(h *hookRun) bool { return h.Name == name }); i >= 0 {
		return g.hooks[i]
	}
	return nil
}

func (g *group) loop(name string) *loopRun {
	if i := slices.IndexFunc(g.loops, func(l *loopRun) bool { return l.Name == name }); i >= 0 {
		return g.loops[i]
	}
	return nil
}

// sharedName describes a task that both groups have, if there is one.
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
}
