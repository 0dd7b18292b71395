// Package work runs a controller's function for each key that needs it.
package work

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/client-go/util/workqueue"
)

const (
	firstRetry, lastRetry = 5 * time.Millisecond, 30 * time.Second
	// Conflicts and caches that trail are routine. A key is reported once, when it has failed for about 5 s.
	reportAfter = 10
)

// Queue holds keys. A key is never worked on twice at once, and one that fails is retried with back-off.
type Queue[Key comparable] struct {
	workqueue.TypedRateLimitingInterface[Key]
	logger hclog.Logger
}

// NewQueue returns a queue that holds a goroutine until Run has returned.
func NewQueue[Key comparable](logger hclog.Logger) Queue[Key] {
	return Queue[Key]{workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[Key](firstRetry, lastRetry)), logger}
}

// Run works on the keys until ctx ends.
func (q Queue[Key]) Run(ctx context.Context, workers int, reconcile func(context.Context, Key) error) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for key, over := q.Get(); !over && ctx.Err() == nil; key, over = q.Get() {
				if err := reconcile(ctx, key); err == nil || ctx.Err() != nil {
					q.Forget(key)
				} else {
					q.retry(key, err)
				}
				q.Done(key)
			}
		})
	}
	<-ctx.Done()
	q.ShutDown()
	running.Wait()
}

func (q Queue[Key]) retry(key Key, err error) {
	level := hclog.Debug
	if q.NumRequeues(key) == reportAfter {
		level = hclog.Warn
	}
	q.logger.Log(level, "failed, and will be tried again", "key", key, "error", err)
	q.AddRateLimited(key)
}

// Pause returns after d, or with false once ctx has ended.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
