package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = 10 * time.Second
	// firstTimeout bounds a hook's attempt. It doubles whenever it runs out, so that a hook which is
	// stuck is tried afresh, and one which is only slow gets the time that it needs.
	firstTimeout = 30 * time.Second
)

func (r *Runner) runHook(g *group, hook *hookRun) {
	if !g.await(hook.work.After) {
		return
	}
	began, timeout := time.Now(), firstTimeout
	backoff := retry.Backoff{First: firstRetry, Max: lastRetry}
	for {
		r.update(func() {
			hook.Attempts++
			if hook.State == Waiting {
				hook.State = Running
			}
		})
		ctx, cancel := context.WithTimeout(g.ctx, timeout)
		err := r.attempt(ctx, hook.Name, hook.work.Run)
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("it took more than %s: %w", timeout, err)
			timeout *= 2
		}
		cancel()
		if err == nil {
			r.update(func() {
				hook.State, hook.LastError = Succeeded, ""
				r.announce()
			})
			close(hook.succeeded)
			r.logger.Debug("hook succeeded", "hook", hook.Name, "took", time.Since(began))
			return
		}
		if g.ctx.Err() != nil {
			return
		}
		r.update(func() { hook.State, hook.LastError = Failing, err.Error() })
		pause := backoff.Next()
		r.logger.Warn("hook failed", "hook", hook.Name, "error", err, "retry_in", pause)
		if !retry.Sleep(g.ctx, pause) {
			return
		}
	}
}

func (r *Runner) runLoop(g *group, loop *loopRun) {
	if !g.await(loop.work.After) {
		return
	}
	backoff := retry.Backoff{First: firstRetry, Max: loop.Interval}
	for {
		r.update(func() {
			if loop.State != Failing {
				loop.State = Running
			}
		})
		err := r.attempt(g.ctx, loop.Name, loop.work.Run)
		if g.ctx.Err() != nil {
			r.update(func() { loop.State = Waiting })
			return
		}
		r.update(func() {
			loop.Passes++
			loop.State, loop.LastError, loop.LastPass = Succeeded, "", time.Now()
			if err != nil {
				loop.Failures++
				loop.State, loop.LastError = Failing, err.Error()
			}
		})
		pause := loop.Interval
		if err == nil {
			backoff.Reset()
		} else {
			pause = backoff.Next()
			r.logger.Warn("loop failed", "loop", loop.Name, "error", err, "retry_in", pause)
		}
		if !retry.Sleep(g.ctx, pause) {
			return
		}
	}
}

var errReturned = errors.New("it returned before it was told to end")

func (r *Runner) runTask(g *group, task *taskRun) {
	if !g.await(task.work.After) {
		return
	}
	defer r.update(func() { task.State = Waiting })
	backoff := retry.Backoff{First: firstRetry, Max: lastRetry}
	for {
		r.update(func() { task.State = Running })
		began := time.Now()
		err := cmp.Or(r.attempt(g.ctx, task.Name, task.work.Run), errReturned)
		if g.ctx.Err() != nil {
			return
		}
		// A run that lasted is the nearest thing that a task has to a success.
		if time.Since(began) > lastRetry {
			backoff.Reset()
		}
		r.update(func() { task.State, task.LastError = Failing, err.Error() })
		pause := backoff.Next()
		r.logger.Warn("task failed", "task", task.Name, "error", err, "retry_in", pause)
		if !retry.Sleep(g.ctx, pause) {
			return
		}
		r.update(func() { task.Restarts++ })
	}
}

// attempt turns a panic into a failure, since background work must not take the server down.
func (r *Runner) attempt(ctx context.Context, name string, run func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.logger.Error("background work panicked", "name", name, "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return run(ctx)
}

func (r *Runner) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// await reports whether the group is still wanted.
func (g *group) await(hooks []string) bool {
	for _, name := range hooks {
		select {
		case <-g.hook(name).succeeded:
		case <-g.ctx.Done():
		}
	}
	return g.ctx.Err() == nil
}
