// Package retry paces work that is tried again.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff gives pauses that double from First up to Max. It is not safe for concurrent use.
type Backoff struct {
	First, Max time.Duration
	// Jitter, from 0 to 1, is the share by which a pause may be shorter or longer, so that rivals drift apart.
	Jitter float64

	pauses backoff.ExponentialBackOff
}

// Next returns the pause that follows one more failure.
func (b *Backoff) Next() time.Duration {
	b.pauses.InitialInterval, b.pauses.MaxInterval = min(b.First, b.Max), b.Max
	b.pauses.Multiplier, b.pauses.RandomizationFactor = 2, b.Jitter
	return b.pauses.NextBackOff()
}

// Reset goes back to First, as after a success.
func (b *Backoff) Reset() { b.pauses = backoff.ExponentialBackOff{} }

// Wait is Sleep for the next pause.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Sleep waits until the pause or ctx has ended, and reports whether ctx is still live.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
