package supervisor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Change is what a Replacement did to one slot.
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
	// newFolder says that the plugin's data folder did not exist before this step.
	newFolder bool
}

// Replacement is a change of the running plugins that can no longer fail. Either Discard must follow,
// or Commit and then Retire. There is one at a time.
type Replacement struct {
	supervisor *Supervisor
	// ctx never ends: giving up half-way would cut calls off.
	ctx     context.Context
	done    func()
	set     Set
	steps   []*step
	dropped []*slot
}

// Prepare puts the new processes of set in charge: all of them or, after an error, none. Slots in
// which nothing differs are left alone.
//
// The steps go from the harmless to the costly, so that a mistake is found as early as it can be.
// Every successor is launched and asked about its config. Those that can start beside their
// predecessors do. Only then is an exclusive plugin stopped, while calls to it wait.
func (s *Supervisor) Prepare(ctx context.Context, set Set) (*Replacement, error) {
	ctx, done, err := s.holdOpen(ctx)
	if err != nil {
		return nil, err
	}
	r := &Replacement{supervisor: s, ctx: context.WithoutCancel(ctx), done: done, set: set}
	if r.steps, err = s.plan(set); err == nil {
		err = advance(ctx, r.steps)
	}
	if err != nil {
		r.Discard()
		return nil, err
	}
	return r, nil
}

// plan returns the steps so far even with an error, for them to be undone.
func (s *Supervisor) plan(set Set) (steps []*step, err error) {
	slots := s.allSlots()
	for _, spec := range set.Specs {
		next, err := openRelease(spec, set.PluginDir, s.sockets)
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
	s.slot.handle.SetReplacing(true)
	_, err = os.Lstat(s.next.DataDir)
	s.newFolder = errors.Is(err, fs.ErrNotExist)
	if s.process, err = s.slot.supervisor.launch(ctx, s.next); err != nil {
		return err
	}
	s.exclusive = s.old != nil && (s.process.facts.store.Exclusive || s.slot.acceptedFacts().store.Exclusive)
	if err := s.keepsStore(); err != nil {
		return err
	}
	return s.slot.vetPlace(s.process)
}

func (s *step) start(ctx context.Context) error {
	if err := s.slot.startSuccessor(ctx, s.process, s.next.Spec); err != nil {
		return err
	}
	if err := s.keepsStore(); err != nil {
		return err
	}
	return s.slot.vet(ctx, s.process, true)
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

// Discard puts the old plugins back. It goes forwards, since others may need storage in order to
// stop or to start.
func (r *Replacement) Discard() {
	defer r.done()
	for _, step := range r.steps {
		step.undo(r.ctx)
		step.next.close()
		step.slot.handle.SetReplacing(false)
		if step.newFolder && (step.old == nil || step.old.DataDir != step.next.DataDir) {
			_ = os.RemoveAll(step.next.DataDir) // If it stays, it harms nothing.
		}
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

// Commit enables and disables plugins as the set says, and returns what has changed.
func (r *Replacement) Commit() (changes []Change) {
	for _, step := range r.steps {
		change := Change{Name: step.slot.name, Action: "replaced", Changed: step.changed, PID: step.process.child.pid()}
		if step.old == nil {
			change.Action = "started"
			_ = r.supervisor.add(step.slot) // plan found the name free.
			step.slot.handle.SetEnabled(true)
		}
		changes = append(changes, change)
		step.slot.resume()
	}
	for _, slot := range r.supervisor.allSlots() {
		if !slices.ContainsFunc(r.set.Specs, func(spec Spec) bool { return spec.Name == slot.name }) {
			changes = append(changes, Change{Name: slot.name, Action: "stopped"})
			slot.handle.SetEnabled(false)
			r.dropped = append(r.dropped, slot)
		}
	}
	return changes
}

// Retire drains and stops the processes that are no longer wanted, and returns when they are gone.
func (r *Replacement) Retire() {
	defer r.done()
	var retiring sync.WaitGroup
	for _, step := range r.steps {
		retiring.Go(func() {
			defer step.slot.handle.SetReplacing(false)
			if step.old != nil {
				step.ousted.makeWay(r.ctx)
				step.old.close()
			}
		})
	}
	for _, slot := range r.dropped {
		r.supervisor.remove(slot)
		retiring.Go(func() {
			slot.close(r.ctx)
			slot.forget()
		})
	}
	retiring.Wait()
}

// forget removes what an empty slot has left elsewhere.
func (s *slot) forget() {
	s.supervisor.options.Tasks.Remove(s.owner())
	s.supervisor.sockets.unlink(s.name)
}
