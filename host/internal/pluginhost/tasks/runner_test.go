package tasks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"

	"github.com/hashicorp/go-hclog"
)

// inBubble runs a test on a fake clock. It also fails if a goroutine outlives Stop.
func inBubble(t *testing.T, test func(*testing.T, *Runner)) {
	synctest.Test(t, func(t *testing.T) {
		r := New(hclog.NewNullLogger())
		defer r.Stop()
		test(t, r)
	})
}

// advance moves the fake clock, and lets everything that is then due happen.
func advance(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// script is a task that takes a while, fails its first runs, and records when each began.
type script struct {
	takes    time.Duration
	failures int

	mu    sync.Mutex
	began []time.Duration
}

func (s *script) run(context.Context) error {
	s.mu.Lock()
	s.began = append(s.began, time.Since(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)))
	fails := len(s.began) <= s.failures
	s.mu.Unlock()
	time.Sleep(s.takes)
	if fails {
		return errors.New("not yet")
	}
	return nil
}

func (s *script) want(t *testing.T, milliseconds ...int64) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	same := func(got time.Duration, want int64) bool { return got.Milliseconds() == want }
	if !slices.EqualFunc(s.began, milliseconds, same) {
		t.Errorf("ran at %v, want %v ms", s.began, milliseconds)
	}
}

func set(t *testing.T, r *Runner, tasks Set) {
	t.Helper()
	if err := r.Set("owner", tasks); err != nil {
		t.Fatal(err)
	}
}

func TestHooksWaitOnlyForWhatTheyName(t *testing.T) {
	inBubble(t, func(t *testing.T, r *Runner) {
		slow, free, after, loop := &script{takes: time.Second}, &script{}, &script{takes: time.Second}, &script{}
		set(t, r, Set{
			Hooks: []Hook{
				{Name: "broken", Run: func(context.Context) error { panic("boom") }},
				{Name: "slow", GatesReadiness: true, Run: slow.run},
				{Name: "free", Run: free.run},
				{Name: "after", GatesReadiness: true, After: []string{"slow"}, Run: after.run},
			},
			Loops: []Loop{{Name: "loop", Interval: time.Hour, After: []string{"after"}, Run: loop.run}},
		})
		advance(time.Second)
		r.Start()
		began := time.Now()
		if err := r.WaitReady(t.Context()); err != nil || time.Since(began) != 2*time.Second {
			t.Errorf("WaitReady = %v after %s, want nil after 2s", err, time.Since(began))
		}
		advance(time.Minute)
		slow.want(t, 1000)
		free.want(t, 1000)
		after.want(t, 2000)
		loop.want(t, 3000)
		if got := r.Status().Hooks[0]; got.State != Failing || got.LastError != "panic: boom" || got.HoldsReadiness {
			t.Errorf("hook = %+v", got)
		}
	})
}

func TestHookBacksOff(t *testing.T) {
	inBubble(t, func(t *testing.T, r *Runner) {
		hook := &script{failures: 11}
		set(t, r, Set{Hooks: []Hook{{Name: "hook", GatesReadiness: true, Run: hook.run}}})
		r.Start()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := r.WaitReady(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("WaitReady = %v", err)
		}
		advance(time.Hour)
		hook.want(t, 0, 20, 60, 140, 300, 620, 1260, 2540, 5100, 10220, 20220, 30220)
		want := HookStatus{Name: "hook", Owner: "owner", State: Succeeded, GatesReadiness: true, Attempts: 12}
		if got := r.Status().Hooks[0]; got != want {
			t.Errorf("hook = %+v, want %+v", got, want)
		}
	})
}

func TestLoopPassesNeverOverlap(t *testing.T) {
	inBubble(t, func(t *testing.T, r *Runner) {
		loop := &script{takes: 3 * time.Second, failures: 2}
		tasks := Set{Loops: []Loop{{Name: "loop", Interval: time.Second, Run: loop.run}}}
		set(t, r, tasks)
		r.Start()
		advance(11 * time.Second)
		set(t, r, tasks) // in the middle of a pass that ignores its context
		advance(6 * time.Second)
		r.Suspend("owner")
		advance(time.Hour)
		loop.want(t, 0, 3020, 6060, 10060, 13060)
		if got := r.Status().Loops[0]; got.Passes != 4 || got.Failures != 2 || got.LastError != "" {
			t.Errorf("loop = %+v", got)
		}
	})
}

func TestATaskThatReturnsIsRunAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, r *Runner) {
		gate, runs := &script{takes: time.Second}, &script{failures: 2}
		lasts := []time.Duration{0, 0, 0, time.Minute, time.Hour, time.Hour}
		work := Set{
			Hooks: []Hook{{Name: "gate", Run: gate.run}},
			Tasks: []Task{{Name: "task", After: []string{"gate"}, Run: func(ctx context.Context) error {
				err := runs.run(ctx)
				retry.Sleep(ctx, lasts[len(runs.began)-1])
				return err
			}}},
		}
		wantStatus := func(after time.Duration, state State, restarts int, lastError string) {
			t.Helper()
			advance(after)
			want := TaskStatus{Name: "task", Owner: "owner", State: state, Restarts: restarts, LastError: lastError}
			if got := r.Status().Tasks[0]; got != want {
				t.Errorf("task = %+v, want %+v", got, want)
			}
		}
		set(t, r, work)
		r.Start()
		wantStatus(0, Waiting, 0, "")
		wantStatus(time.Second, Failing, 0, "not yet")
		wantStatus(2*time.Minute, Running, 4, errReturned.Error())
		runs.want(t, 1000, 1020, 1060, 1140, 61160) // The long run ends the back-off.

		set(t, r, work) // Being cancelled is no failure.
		wantStatus(time.Second, Running, 4, "")
		r.Suspend("owner")
		wantStatus(time.Hour, Waiting, 4, "")
	})
}

func TestRerunHoldsReadinessOnlyAfterItsGrace(t *testing.T) {
	inBubble(t, func(t *testing.T, r *Runner) {
		rerun := func(failures int) {
			hook := &script{failures: failures}
			set(t, r, Set{Hooks: []Hook{{Name: "hook", GatesReadiness: true, Run: hook.run}}})
		}
		wantReady := func(after time.Duration, want bool) {
			t.Helper()
			advance(after)
			if r.Ready() != want {
				t.Errorf("Ready = %v", !want)
			}
		}
		wantReady(0, false)
		r.Start()
		rerun(1000)
		wantReady(0, false)
		rerun(1000)
		wantReady(0, false) // it has never succeeded
		rerun(0)
		wantReady(0, true)
		rerun(1000)
		wantReady(rerunGrace-time.Second, true)
		rerun(1000)
		wantReady(time.Second, false) // a second crash earned no more time
		rerun(0)
		wantReady(0, true)
	})
}

func TestSetRefusesBadTasks(t *testing.T) {
	r := New(hclog.NewNullLogger())
	set(t, r, Set{Hooks: []Hook{{Name: "taken"}}})
	for want, tasks := range map[string]Set{
		"declared twice":             {Hooks: []Hook{{Name: "a"}, {Name: "a"}}},
		"not an earlier hook":        {Hooks: []Hook{{Name: "a", After: []string{"b"}}, {Name: "b"}}},
		"needs a positive interval":  {Loops: []Loop{{Name: "a"}}},
		`task "a" is declared twice`: {Tasks: []Task{{Name: "a"}, {Name: "a"}}},
		"by both owner and other":    {Hooks: []Hook{{Name: "taken"}}},
	} {
		if err := r.Set("other", tasks); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Set = %v, want %q", err, want)
		}
	}
	if got := r.Status(); len(got.Hooks) != 1 || len(got.Loops) != 0 {
		t.Errorf("refused tasks were kept: %+v", got)
	}
}

func TestAHookThatHangsIsTriedAgainWithMoreTime(t *testing.T) {
	inBubble(t, func(t *testing.T, r *Runner) {
		attempts := &script{}
		set(t, r, Set{Hooks: []Hook{{Name: "slow", GatesReadiness: true, Run: func(ctx context.Context) error {
			_ = attempts.run(ctx)
			select {
			case <-time.After(100 * time.Second):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}}}})
		r.Start()
		advance(time.Hour)
		attempts.want(t, 0, 30_020, 90_060)
		if !r.Ready() {
			t.Error("the hook never had the time that it needs")
		}
	})
}
