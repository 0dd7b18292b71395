package kube

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// settleTimeout lets a hook report the cause of a failure before its own time is up.
const settleTimeout = 10 * time.Second

// QueueOptions may be left empty.
type QueueOptions struct {
	// Workers is how many keys are worked on at once. The default is 8.
	Workers int
	// Backoff paces the tries of a key that fails. The default is from 5 ms to 30 s.
	Backoff retry.Backoff
	// Logger, if set, gets one warning when a key has failed for 5 s.
	Logger hclog.Logger
}

// Queue works on keys in the order in which they were added, and on each until that succeeds. It never works
// on one key twice at once, and a key that is added several times while it waits is worked on once.
//
// It is safe for concurrent use. An idle queue has no workers, and needs no closing.
type Queue[Key comparable] struct {
	work    func(context.Context, Key) error
	options QueueOptions
	wake    chan struct{}

	mu sync.Mutex
	// unfinished holds the keys that wait, are being worked on, or have failed.
	unfinished map[Key]*progress
	// ready holds the keys that are due and not being worked on.
	ready   []Key
	workers int
	// delayed holds when AddAfter will next add each key.
	delayed map[Key]time.Time
	// settled is closed while nothing is unfinished. failure is the latest since then.
	settled chan struct{}
	failure error
}

type progress struct {
	due, working bool
	// failures and nextTry are nil until the key fails.
	failures *streak
	nextTry  *time.Timer
}

// NewQueue returns a queue that gathers keys until it runs.
func NewQueue[Key comparable](work func(context.Context, Key) error, options QueueOptions) *Queue[Key] {
	options.Workers = cmp.Or(options.Workers, 8)
	options.Backoff.First = cmp.Or(options.Backoff.First, 5*time.Millisecond)
	options.Backoff.Max = cmp.Or(options.Backoff.Max, 30*time.Second)
	q := &Queue[Key]{
		work: work, options: options, wake: make(chan struct{}, 1),
		unfinished: map[Key]*progress{}, delayed: map[Key]time.Time{}, settled: make(chan struct{}),
	}
	close(q.settled)
	return q
}

// Add makes sure that work on key begins after this call, cutting short any pause. It does not block.
func (q *Queue[Key]) Add(key Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.unfinished) == 0 {
		q.settled, q.failure = make(chan struct{}), nil
	}
	state := q.unfinished[key]
	if state == nil {
		state = &progress{}
		q.unfinished[key] = state
	}
	if !state.due && !state.working {
		q.enqueue(key)
	}
	state.due = true
}

func (q *Queue[Key]) enqueue(key Key) {
	q.ready = append(q.ready, key)
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// AddAfter adds key once delay has passed. Of several delays that overlap, only the first to end counts.
func (q *Queue[Key]) AddAfter(key Key, delay time.Duration) {
	at := time.Now().Add(delay)
	q.mu.Lock()
	defer q.mu.Unlock()
	if planned, found := q.delayed[key]; found && !planned.After(at) {
		return
	}
	q.delayed[key] = at
	time.AfterFunc(delay, func() {
		q.mu.Lock()
		counts := q.delayed[key].Equal(at)
		if counts {
			delete(q.delayed, key)
		}
		q.mu.Unlock()
		if counts {
			q.Add(key)
		}
	})
}

// ResetBackoff makes the key's next failure count as its first. It suits a change that may have removed the cause.
func (q *Queue[Key]) ResetBackoff(key Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if state := q.unfinished[key]; state != nil {
		state.failures = nil
	}
}

// Run works until ctx ends, and returns when the work in progress has. A later call goes on with what is left.
func (q *Queue[Key]) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for ctx.Err() == nil {
		q.mu.Lock()
		for range min(len(q.ready), q.options.Workers-q.workers) {
			q.workers++
			workers.Go(func() { q.drain(ctx) })
		}
		q.mu.Unlock()
		select {
		case <-q.wake:
		case <-ctx.Done():
		}
	}
}

// drain is one worker, which ends when no key is ready.
func (q *Queue[Key]) drain(ctx context.Context) {
	for {
		key, found := q.take(ctx)
		if !found {
			return
		}
		q.finish(ctx, key, q.work(ctx, key))
	}
}

func (q *Queue[Key]) take(ctx context.Context) (key Key, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.ready) == 0 || ctx.Err() != nil {
		q.workers--
		return key, false
	}
	key, q.ready = q.ready[0], q.ready[1:]
	state := q.unfinished[key]
	state.due, state.working = false, true
	if state.nextTry != nil {
		state.nextTry.Stop()
	}
	return key, true
}

func (q *Queue[Key]) finish(ctx context.Context, key Key, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := q.unfinished[key]
	state.working = false
	switch {
	case err == nil:
		state.failures = nil
	case ctx.Err() != nil:
		state.due = true // It was cut short, which is no failure of its own.
	default:
		q.failure = err
		state.failures = cmp.Or(state.failures, &streak{pauses: q.options.Backoff})
		pause := state.failures.fail(q.options.Logger, "failed, and will be tried again", "key", key, "error", err)
		state.nextTry = time.AfterFunc(pause, func() { q.Add(key) })
	}
	if state.due {
		q.enqueue(key)
	} else if err == nil {
		delete(q.unfinished, key)
	}
	if len(q.unfinished) == 0 {
		q.ready = nil // A burst may have made it large.
		close(q.settled)
	}
}

// Settle waits until the work on every added key has succeeded, as a hook may want to. After 10 s, or when
// ctx ends, it returns the latest failure.
func (q *Queue[Key]) Settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	q.mu.Lock()
	settled := q.settled
	q.mu.Unlock()
	select {
	case <-settled:
		return nil
	case <-ctx.Done():
		q.mu.Lock()
		defer q.mu.Unlock()
		return errors.Join(q.failure, ctx.Err())
	}
}
