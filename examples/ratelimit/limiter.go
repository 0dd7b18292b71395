package main

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
)

// limiter keeps a token bucket for each user.
type limiter struct {
	config
	now func() time.Time

	// The host's calls come one at a time, but the loop runs beside them.
	mu      sync.Mutex
	buckets map[string]bucket
}

// bucket's zero value is a full one.
type bucket struct {
	spent float64
	at    time.Time
}

func newLimiter(c config, now func() time.Time) *limiter {
	return &limiter{config: c, now: now, buckets: map[string]bucket{}}
}

func (l *limiter) Ask(request flowcontrol.Request, decide func(flowcontrol.Decision)) (end func()) {
	if wait := l.take(request); wait > 0 {
		decide(flowcontrol.Decision{RetryAfter: wait, Message: "You are over your rate limit."})
	} else {
		decide(flowcontrol.Decision{Admit: true})
	}
	return nil
}

// Resume has nothing to count: a request that is running has paid already.
func (l *limiter) Resume(flowcontrol.Request) (end func()) { return nil }

// take spends one of the user's tokens, or returns how long it is until there is one.
func (l *limiter) take(request flowcontrol.Request) time.Duration {
	if slices.ContainsFunc(request.Groups, func(group string) bool { return slices.Contains(l.ExemptGroups, group) }) {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.refill(l.buckets[request.User])
	if missing := b.spent + 1 - float64(l.Burst); missing > 0 {
		return time.Duration(missing / l.PerSecond * float64(time.Second))
	}
	b.spent++
	l.buckets[request.User] = b
	return 0
}

func (l *limiter) refill(b bucket) bucket {
	now := l.now()
	return bucket{spent: max(0, b.spent-now.Sub(b.at).Seconds()*l.PerSecond), at: now}
}

func (l *limiter) forgetIdle(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.buckets, func(_ string, b bucket) bool { return l.refill(b).spent == 0 })
	return nil
}
