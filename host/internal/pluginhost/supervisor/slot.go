package supervisor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// slot keeps one process of a release in charge. Only one goroutine at a time changes it: supervise
// between resume and pause, and otherwise the caller of those. The mutex is for those who read.
type slot struct {
	name       string
	supervisor *Supervisor
	handle     *pluginhost.Handle
	logger     hclog.Logger
	release    *release

	stopSupervising context.CancelFunc
	supervising     sync.WaitGroup

	mu      sync.Mutex
	status  Status
	process *process // nil while none is in charge
	// accepted describes the latest process to have been in charge.
	accepted facts
}

func newSlot(s *Supervisor, release *release) *slot {
	return &slot{
		name:       release.Name,
		supervisor: s,
		handle:     s.Handle(release.Name),
		logger:     s.options.Logger.Named(release.Name),
		release:    release,
		status:     Status{Name: release.Name, Use: release.Use, State: Starting, Since: time.Now()},
	}
}

func (s *slot) open(ctx context.Context) error {
	if err := s.fill(ctx); err != nil {
		return err
	}
	s.logger.Debug("plugin started",
		"path", s.release.executable.path, "version", s.status.Version, "pid", s.status.PID)
	s.resume()
	return nil
}

// resume has the slot filled again whenever it is empty or its process ends.
func (s *slot) resume() {
	// Not the supervisor's own context: storage must still be restarted while other plugins drain.
	ctx, cancel := context.WithCancel(context.Background())
	s.stopSupervising = cancel
	s.supervising.Go(func() { s.supervise(ctx) })
}

// pause hands the slot to its caller. It may be empty, or hold a process that has ended.
func (s *slot) pause() {
	if s.stopSupervising != nil {
		s.stopSupervising()
		s.supervising.Wait()
	}
}

// fill puts a new process in charge of an empty slot.
func (s *slot) fill(ctx context.Context) error {
	process, err := s.supervisor.launch(ctx, s.release)
	s.record(func(status *Status) { status.spoiled = err != nil && s.release.executable.overwritten() })
	if err != nil {
		return err
	}
	if err := s.vetPlace(process); err != nil {
		process.kill()
		return err
	}
	request := s.supervisor.startRequest(s.release.Spec)
	if err = process.start(ctx, request, process.timing.start, s.reportStart); err == nil {
		err = s.findsItsData(process)
	}
	if err == nil && s.status.State != Starting {
		err = s.vet(ctx, process, false)
	}
	if err == nil {
		err = s.takeOver(process)
	}
	if err != nil {
		process.retire(ctx)
	}
	return err
}

// takeOver sends new connections, hooks and loops to a process that has started.
func (s *slot) takeOver(process *process) error {
	if err := s.supervisor.sockets.point(s.name, process.socket); err != nil {
		return fmt.Errorf("cannot link its socket: %w", err)
	}
	if err := s.supervisor.options.Tasks.Set(s.owner(), s.heldBack(process.tasks(s.name))); err != nil {
		return err
	}
	s.record(func(status *Status) {
		status.Use, status.spoiled = s.release.Use, false
		s.accepted = process.facts
	})
	s.enter(Running, process)
	return nil
}

func (s *slot) supervise(ctx context.Context) {
	timing := &s.supervisor.timing
	backoff := retry.Backoff{First: timing.firstBackoff, Max: timing.lastBackoff}
	var pause time.Duration
	for {
		process := s.process
		if process != nil {
			select {
			case <-ctx.Done():
				return
			case <-process.child.exited:
			}
		}
		s.supervisor.options.Tasks.Suspend(s.owner())
		if time.Since(s.status.Since) >= timing.stable {
			backoff.Reset()
			pause = 0
		}
		s.enter(Restarting, nil)
		var err error
		if process != nil {
			process.kill()
			err = process.child.cause()
		} else {
			err = s.fill(ctx)
		}

		for ; err != nil; err = s.fill(ctx) {
			if ctx.Err() != nil {
				return
			}
			s.record(func(status *Status) { status.LastError = err.Error() })
			if gone := s.supervisor.options.DataGone; gone != nil && errors.Is(err, ErrDataGone) {
				gone(s.release.blame(err))
				return
			}
			s.logger.Error("plugin is down", "error", err, "restart_in", pause)
			if !s.wait(ctx, pause) {
				return
			}
			pause = backoff.Next()
			s.record(func(status *Status) { status.Restarts++ })
		}
		s.logger.Info("plugin restarted", "pid", s.status.PID)
	}
}

// wait sits out a back-off, and reports whether the slot is still wanted.
func (s *slot) wait(ctx context.Context, pause time.Duration) bool {
	if pause == 0 {
		return true
	}
	over := time.Now().Add(pause)
	if err := s.release.executable.shelter(); err != nil {
		s.logger.Debug("could not take a copy of the executable", "error", err)
	}
	return retry.Sleep(ctx, time.Until(over))
}

func (s *slot) close(ctx context.Context) {
	s.pause()
	s.supervisor.options.Tasks.Suspend(s.owner())
	if process := s.process; process != nil {
		s.enter(Stopping, process)
		process.retire(ctx)
	}
	s.enter(Stopped, nil)
	s.release.close()
}

// owner is the slot's name among the owners of hooks and loops, which include parts of the host.
func (s *slot) owner() string { return "plugins." + s.name }

func (s *slot) enter(state State, process *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process = process
	s.handle.SetRunning(process != nil)
	s.status.State, s.status.Since, s.status.PID = state, time.Now(), 0
	if process != nil {
		s.status.PID, s.status.Version = process.child.pid(), process.description.GetVersion()
	}
}

func (s *slot) record(change func(*Status)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.status)
}

func (s *slot) snapshot() (Status, *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status, s.process
}
