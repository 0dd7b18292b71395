// Package tasks runs background work, the host's and the plugins' alike: hooks, loops and tasks.
//
// Work comes in groups, one for each owner. Everything runs at once unless it names hooks to come
// after, so the start takes as long as the longest chain, and a failing hook delays only the work
// that asked to wait for it.
package tasks

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Hook is work that is retried until it succeeds once. It must be safe to repeat.
type Hook struct {
	// Name is unique among all hooks, and shows in /readyz?verbose.
	Name string
	// GatesReadiness keeps the server unready until the hook has succeeded.
	GatesReadiness bool
	// After names earlier hooks of the same group that must succeed first.
	After []string
	// Run's context ends with the attempt's deadline, or when the owner's work is replaced,
	// suspended or stopped.
	Run func(ctx context.Context) error
}

// Loop is work that is repeated. The first pass is at once, and passes never overlap.
type Loop struct {
	// Name is unique among all loops.
	Name string
	// Interval is the pause between passes. A failed pass is retried sooner.
	Interval time.Duration
	// After names hooks of the same group that must succeed before the first pass.
	After []string
	Run   func(ctx context.Context) error
}

// Task is work that lasts until its context ends. If it returns sooner, it is run again with back-off.
type Task struct {
	// Name is unique among all tasks.
	Name string
	// After names hooks of the same group that must succeed first.
	After []string
	Run   func(ctx context.Context) error
}

// Set is the work of one owner.
type Set struct {
	Hooks []Hook
	Loops []Loop
	Tasks []Task
}

// Runner schedules work. It is safe for concurrent use.
type Runner struct {
	logger hclog.Logger

	mu      sync.Mutex
	groups  []*group
	started bool
	stopped bool
	changed chan struct{} // closed and replaced when readiness may have been gained
	workers sync.WaitGroup
}

// group is one owner's work, from one call of Set to the next.
type group struct {
	owner string
	hooks []*hookRun
	loops []*loopRun
	tasks []*taskRun
	// labels has the kind and name of each of those, as errors give them.
	labels []string
	ctx    context.Context
	cancel context.CancelFunc
	// previous closes when the group that this one replaced has ended, and ended when this one has.
	previous <-chan struct{}
	ended    chan struct{}
}

// New returns a Runner that runs nothing until Start.
func New(logger hclog.Logger) *Runner {
	return &Runner{logger: logger, changed: make(chan struct{})}
}

// Set gives an owner its work, before or after Start. Work that the owner had is cancelled, and
// the new work runs when that has returned. Every hook runs again, but a gating hook that had
// succeeded holds up readiness only if it now stays unfinished for a while.
func (r *Runner) Set(owner string, work Set) error {
	next, err := newGroup(owner, work)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, other := range r.groups {
		for _, label := range next.labels {
			if other.owner != owner && slices.Contains(other.labels, label) {
				return fmt.Errorf("%s is declared by both %s and %s", label, other.owner, owner)
			}
		}
	}
	next.ctx, next.cancel = context.WithCancel(context.Background())
	if i := r.index(owner); i < 0 {
		r.groups = append(r.groups, next)
	} else {
		old := r.groups[i]
		old.cancel()
		if r.started {
			next.previous = old.ended
		}
		next.inherit(old)
		r.groups[i] = next
	}
	if r.started && !r.stopped {
		r.launch(next)
	}
	r.announce()
	return nil
}

// Suspend cancels an owner's work until the next Set, and leaves its status as it is.
func (r *Runner) Suspend(owner string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := r.index(owner); i >= 0 {
		r.groups[i].cancel()
	}
}

// Remove cancels an owner's work and forgets it.
func (r *Runner) Remove(owner string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := r.index(owner); i >= 0 {
		r.groups[i].cancel()
		r.groups = slices.Delete(r.groups, i, i+1)
		r.announce()
	}
}

// Start begins to run the work, and does not wait for it.
func (r *Runner) Start() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.started || r.stopped {
		return
	}
	r.started = true
	for _, group := range r.groups {
		r.launch(group)
	}
	r.announce()
}

// Stop cancels all work for good and waits for it to return.
func (r *Runner) Stop() {
	r.mu.Lock()
	r.stopped = true
	for _, group := range r.groups {
		group.cancel()
	}
	r.mu.Unlock()
	r.workers.Wait()
}

// Ready reports whether the Runner has started and no hook holds up readiness.
func (r *Runner) Ready() bool {
	ready, _ := r.readiness()
	return ready
}

// WaitReady returns when Ready is true, or with the context's error.
func (r *Runner) WaitReady(ctx context.Context) error {
	for {
		ready, changed := r.readiness()
		if ready {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *Runner) readiness() (ready bool, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, group := range r.groups {
		if slices.ContainsFunc(group.hooks, (*hookRun).holdsReadiness) {
			return false, r.changed
		}
	}
	return r.started, r.changed
}

func (r *Runner) announce() {
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *Runner) index(owner string) int {
	return slices.IndexFunc(r.groups, func(g *group) bool { return g.owner == owner })
}

func (r *Runner) launch(g *group) {
	r.workers.Go(func() {
		defer close(g.ended)
		if g.previous != nil {
			<-g.previous
		}
		var runs sync.WaitGroup
		for _, hook := range g.hooks {
			runs.Go(func() { r.runHook(g, hook) })
		}
		for _, loop := range g.loops {
			runs.Go(func() { r.runLoop(g, loop) })
		}
		for _, task := range g.tasks {
			runs.Go(func() { r.runTask(g, task) })
		}
		runs.Wait()
	})
}
