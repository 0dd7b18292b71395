package supervisor

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Set is all the plugins that should run.
type Set struct {
	// PluginDir is searched ahead of the folder of the host's executable.
	PluginDir string
	// Specs has storage first.
	Specs []Spec
}

// Change is what Replace did to one slot.
type Change struct {
	Name string `json:"name"`
	// Action is started, replaced or stopped.
	Action string `json:"action"`
	// Changed names what differed, for a plugin that was replaced.
	Changed []string `json:"changed,omitempty"`
	// PID is that of the new process, if there is one.
	PID int `json:"pid,omitempty"`
}

// step brings one slot to a new release.
type step struct {
	slot *slot
	// old is nil for a new slot.
	old, next *release
	changed   []string
	// process is of the next release, and nil until it has been launched.
	process *process
	// exclusive says that the two releases can't run side by side.
	exclusive bool
	// seized says that the slot is paused and has the next release. ousted is the process that was
	// in charge until then, for as long as it has not been retired.
	seized bool
	ousted *process
}

// Replace makes set the running plugins: all of it or, after an error, none of it. Slots in which
// nothing differs are left alone. It calls switched once the new processes are in charge and
// nothing can fail, and returns when the old ones are gone.
//
// The steps go from the harmless to the costly, so that a mistake is found as early as it can be.
// Every successor is launched and asked about its config. Those that can start beside their
// predecessors do. Only then is an exclusive plugin stopped, while calls to it wait.
func (s *Supervisor) Replace(ctx context.Context, set Set, switched func()) (changes []Change, err error) {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	err = s.unlessStopping(ctx, func(ctx context.Context) error {
		steps, err := s.plan(set)
		if err == nil {
			err = advance(ctx, steps)
		}
		// From here on, giving up half-way would cut calls off.
		ctx = context.WithoutCancel(ctx)
		if err != nil {
			rollBack(ctx, steps)
			return err
		}
		changes = s.commit(ctx, set, steps, switched)
		return nil
	})
	return changes, err
}

// plan returns the steps so far even with an error, for them to be undone.
func (s *Supervisor) plan(set Set) (steps []*step, err error) {
	slots := s.allSlots()
	for _, spec := range set.Specs {
		next, err := openRelease(spec, set.PluginDir, s.sockets.path)
		if err != nil {
			return steps, spec.blame(err)
		}
		i := slices.IndexFunc(slots, func(other *slot) bool { return other.name == spec.Name })
		if i < 0 {
			steps = append(steps, &step{slot: newSlot(s, next), next: next})
		} else if changed := slots[i].differences(next); len(changed) > 0 {
			steps = append(steps, &step{slot: slots[i], old: slots[i].release, next: next, changed: changed})
		} else {
			next.close()
		}
	}
	return steps, nil
}

// advance does all that can fail.
func advance(ctx context.Context, steps []*step) error {
	var exclusive, shared []*step
	if err := together(ctx, steps, (*step).launch); err != nil {
		return err
	}
	for _, step := range steps {
		if step.exclusive {
			exclusive = append(exclusive, step)
		} else {
			shared = append(shared, step)
		}
	}
	if err := together(ctx, shared, (*step).start); err != nil {
		return err
	}
	for _, step := range slices.Concat(exclusive, shared) {
		if err := step.takeOver(ctx); err != nil {
			return step.next.blame(err)
		}
	}
	return nil
}

func together(ctx context.Context, steps []*step, do func(*step, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, step := range steps {
		group.Go(func() error { return step.next.blame(do(step, ctx)) })
	}
	return group.Wait()
}

func (s *step) launch(ctx context.Context) (err error) {
	if s.process, err = s.slot.supervisor.launch(ctx, s.next); err != nil {
		return err
	}
	s.exclusive = s.old != nil && (s.process.facts.exclusive || s.slot.acceptedFacts().exclusive)
	return s.keepsStore()
}

func (s *step) start(ctx context.Context) error {
	// A plugin that is known to start slowly, as one with a large database does, gets longer.
	limit := s.process.timing.handOver + 2*s.slot.acceptedFacts().startTook
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it took more than %.0fs", limit.Seconds()))
	defer cancel()
	if err := s.process.start(ctx, s.slot.supervisor.startRequest(s.next.Spec)); err != nil {
		return err
	}
	return s.keepsStore()
}

func (s *step) takeOver(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if s.process.child.gone() {
		return s.process.child.cause()
	}
	s.slot.pause()
	s.seized, s.ousted, s.slot.release = true, s.slot.process, s.next
	if s.exclusive {
		// Once it no longer runs, nothing keeps its file from being overwritten before a rollback.
		if err := s.old.executable.shelter(); err != nil {
			s.slot.logger.Debug("could not take a copy of the executable", "error", err)
		}
		s.vacate()
		s.ousted.makeWay(context.WithoutCancel(ctx))
		s.ousted = nil
		if err := s.start(ctx); err != nil {
			return err
		}
	}
	return s.slot.takeOver(s.process)
}

func (s *step) vacate() {
	s.slot.supervisor.options.Tasks.Suspend(s.slot.owner())
	s.slot.enter(Replacing, nil)
}

// makeWay retires a process, if there is one, whose callers are to notice nothing.
func (p *process) makeWay(ctx context.Context) {
	if p != nil {
		p.retireWithin(ctx, p.timing.handOver)
	}
}

// rollBack goes forwards, since other plugins may need storage in order to stop or to start.
func rollBack(ctx context.Context, steps []*step) {
	for _, step := range steps {
		step.undo(ctx)
		step.next.close()
	}
}

func (s *step) undo(ctx context.Context) {
	if !s.seized {
		if s.process != nil && s.process.declared == nil {
			s.process.kill()
		} else {
			s.process.makeWay(ctx)
		}
		return
	}
	s.vacate()
	if s.old == nil {
		s.process.makeWay(ctx)
		s.slot.forget()
		return
	}
	s.slot.release = s.old
	if s.ousted != nil && s.slot.takeOver(s.ousted) != nil {
		s.ousted.makeWay(ctx)
	}
	if s.process.declared == nil {
		s.process.kill()
	}
	s.process.makeWay(ctx)
	if s.slot.process == nil {
		if err := s.slot.fill(ctx); err != nil {
			s.slot.logger.Error("the previous plugin did not start again either", "error", err)
		}
	}
	s.slot.resume()
}

func (s *Supervisor) commit(ctx context.Context, set Set, steps []*step, switched func()) (changes []Change) {
	for _, step := range steps {
		change := Change{Name: step.slot.name, Action: "replaced", Changed: step.changed, PID: step.process.child.pid()}
		if step.old == nil {
			change.Action = "started"
			_ = s.add(step.slot) // plan found the name free.
		}
		changes = append(changes, change)
		step.slot.resume()
	}
	switched()

	var retiring sync.WaitGroup
	for _, step := range steps {
		if step.old != nil {
			retiring.Go(func() {
				step.ousted.makeWay(ctx)
				step.old.close()
			})
		}
	}
	for _, slot := range s.allSlots() {
		if !slices.ContainsFunc(set.Specs, func(spec Spec) bool { return spec.Name == slot.name }) {
			changes = append(changes, Change{Name: slot.name, Action: "stopped"})
			s.remove(slot)
			retiring.Go(func() {
				slot.close(ctx)
				slot.forget()
			})
		}
	}
	retiring.Wait()
	return changes
}

// forget removes what an empty slot has left elsewhere.
func (s *slot) forget() {
	s.supervisor.options.Tasks.Remove(s.owner())
	s.supervisor.sockets.unlink(s.name)
}

// SetLogLevel tells the running plugins which lines to log. Later ones ask the supervisor's logger.
func (s *Supervisor) SetLogLevel(ctx context.Context, level hclog.Level) {
	ctx, cancel := context.WithTimeout(ctx, s.timing.query)
	defer cancel()
	var calls sync.WaitGroup
	for _, slot := range s.allSlots() {
		if _, process := slot.snapshot(); process != nil {
			calls.Go(func() {
				if _, err := process.lifecycle.SetLogLevel(ctx, &bulkheadv1.SetLogLevelRequest{Level: level.String()}); err != nil {
					slot.logger.Warn("the plugin keeps its old log level", "error", err)
				}
			})
		}
	}
	calls.Wait()
}
