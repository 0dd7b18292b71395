// Package queue repeats work on named things until it succeeds. An idle queue has no goroutine.
package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	concurrency = 8
	firstRetry  = 10 * time.Millisecond
	lastRetry   = 30 * time.Second
	// Failures that pass sooner, such as a namespace that is still being created, are not logged.
	quietRetry = time.Second
	timeout    = 10 * time.Second
)

// Queue works on different names at once, and on one name never twice at once.
type Queue struct {
	ctx    context.Context
	work   func(ctx context.Context, name string) error
	logger hclog.Logger
	slots  chan struct{}

	mutex sync.Mutex
	// busy holds the names being worked on. Each channel holds a token if its name was added since.
	busy    map[string]chan struct{}
	idle    chan struct{}
	failure error
}

// New returns a queue whose work ends with ctx.
func New(ctx context.Context, logger hclog.Logger, work func(ctx context.Context, name string) error) *Queue {
	return &Queue{ctx: ctx, work: work, logger: logger, slots: make(chan struct{}, concurrency), busy: map[string]chan struct{}{}}
}

// Add makes sure that work on name begins after this call. It does not block.
func (q *Queue) Add(name string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if again, found := q.busy[name]; found {
		select {
		case again <- struct{}{}:
		default:
		}
		return
	}
	if len(q.busy) == 0 {
		q.idle, q.failure = make(chan struct{}), nil
	}
	again := make(chan struct{}, 1)
	q.busy[name] = again
	go q.run(name, again)
}

func (q *Queue) run(name string, again chan struct{}) {
	for pause := firstRetry; q.ctx.Err() == nil; {
		q.slots <- struct{}{}
		err := q.work(q.ctx, name)
		<-q.slots
		if q.finish(name, err) {
			return
		}
		if err != nil && pause > quietRetry {
			q.logger.Warn("cannot bring an object up to date; trying again", "name", name, "error", err)
		}
		select {
		case <-again:
		case <-time.After(pause):
			pause = min(2*pause, lastRetry)
		case <-q.ctx.Done():
		}
	}
}

// finish reports whether nothing is left to do for name.
func (q *Queue) finish(name string, err error) bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if err != nil {
		q.failure = err
	}
	if err != nil || len(q.busy[name]) > 0 {
		return false
	}
	if delete(q.busy, name); len(q.busy) == 0 {
		close(q.idle)
	}
	return true
}

// Settle waits until all work has succeeded. If that takes long, it returns the latest failure.
func (q *Queue) Settle(ctx context.Context) error {
	q.mutex.Lock()
	idle := q.idle
	q.mutex.Unlock()
	if idle == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		q.mutex.Lock()
		defer q.mutex.Unlock()
		return errors.Join(q.failure, ctx.Err())
	}
}
