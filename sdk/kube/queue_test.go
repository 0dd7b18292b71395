package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

var errBroken = errors.New("broken")

// recorded is a queue that notes each start of work as KEY@TIME.
type recorded struct {
	*Queue[string]
	t      *testing.T
	mu     sync.Mutex
	starts []string
}

func record(t *testing.T, options QueueOptions, work func(context.Context, string) error) *recorded {
	r, began := &recorded{t: t}, time.Now()
	r.Queue = NewQueue(func(ctx context.Context, key string) error {
		r.mu.Lock()
		r.starts = append(r.starts, fmt.Sprint(key, "@", time.Since(began)))
		r.mu.Unlock()
		return work(ctx, key)
	}, options)
	return r
}

// after lets time pass, and checks the starts since the last call.
func (r *recorded) after(pause time.Duration, want string) {
	r.t.Helper()
	time.Sleep(pause)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.starts, " "); got != want {
		r.t.Errorf("work began at %q, want %q", got, want)
	}
	r.starts = nil
}

// sharedLog may be read while workers run.
type sharedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *sharedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *sharedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func takesASecond(ctx context.Context, _ string) error {
	retry.Sleep(ctx, time.Second)
	return ctx.Err()
}

func TestKeysAreMergedAndTakenInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := record(t, QueueOptions{Workers: 1}, takesASecond)
		for _, key := range []string{"a", "b", "a", "c", "b"} {
			q.Add(key)
		}
		q.after(time.Second, "")
		go q.Run(t.Context())
		q.after(time.Minute, "a@1s b@2s c@3s")
	})
}

func TestAKeyAddedDuringItsWorkIsWorkedOnOnceMoreAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := record(t, QueueOptions{}, takesASecond)
		go q.Run(t.Context())
		q.Add("a")
		q.after(time.Second/2, "a@0s")
		q.Add("a")
		q.Add("a")
		q.Add("b")
		q.after(time.Minute, "b@500ms a@1s")
	})
}

func TestWorkersAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, began := NewQueue(takesASecond, QueueOptions{Workers: 3}), time.Now()
		go q.Run(t.Context())
		for key := range 7 {
			q.Add(fmt.Sprint(key))
		}
		must(t, q.Settle(t.Context()))
		if took := time.Since(began); took != 3*time.Second {
			t.Errorf("seven keys took %v", took)
		}
	})
}

func TestAFailingKeyBacksOffAndIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log sharedLog
		options := QueueOptions{
			Backoff: retry.Backoff{First: time.Second, Max: 4 * time.Second},
			Logger:  hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Warn}),
		}
		q := record(t, options, func(context.Context, string) error { return errBroken })
		go q.Run(t.Context())
		q.Add("a")
		q.after(4*time.Second, "a@0s a@1s a@3s")
		if log.String() != "" {
			t.Errorf("a short failure was logged: %s", &log)
		}
		q.after(12*time.Second, "a@7s a@11s a@15s")
		q.Add("a")
		q.after(5*time.Second, "a@16s a@20s")
		q.ResetBackoff("a")
		q.Add("a")
		q.after(3*time.Second, "a@21s a@22s a@24s")
		if strings.Count(log.String(), "key=a error=broken") != 1 {
			t.Errorf("the log is %s", &log)
		}
	})
}

func TestOnlyTheFirstOfOverlappingDelaysCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := record(t, QueueOptions{}, takesASecond)
		go q.Run(t.Context())
		for _, delay := range []time.Duration{20, 10, 10, 30} {
			q.AddAfter("a", delay*time.Second)
		}
		q.Add("a")
		q.after(time.Minute, "a@0s a@10s")
		q.AddAfter("a", time.Second)
		q.after(time.Minute, "a@1m1s")
	})
}

func TestSettleWaitsForSuccessOrGivesTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		q := NewQueue(func(context.Context, string) error {
			if time.Since(began) < 15*time.Second {
				return errBroken
			}
			return nil
		}, QueueOptions{Backoff: retry.Backoff{First: time.Second, Max: time.Second}})
		go q.Run(t.Context())
		must(t, q.Settle(t.Context()))
		q.Add("a")
		if err := q.Settle(t.Context()); !errors.Is(err, errBroken) || time.Since(began) != settleTimeout {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		if err := q.Settle(t.Context()); err != nil || time.Since(began) != 15*time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestASecondRunGoesOnWithWhatWasCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := record(t, QueueOptions{Workers: 1}, takesASecond)
		q.Add("a")
		q.Add("b")
		brief, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		q.Run(brief)
		q.after(time.Second/2, "a@0s")
		go q.Run(t.Context())
		q.after(time.Minute, "b@1s a@2s")
	})
}
