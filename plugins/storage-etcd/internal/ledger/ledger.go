// Package ledger counts the writes that etcd's size does not show yet. etcd updates that ten times a
// second, and a burst of large writes would be far past the quota by then, with the reserve spent.
package ledger

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// remeasureAfter paces the measuring of a store that stays full.
const remeasureAfter = 100 * time.Millisecond

// Ledger is safe for concurrent use.
type Ledger struct {
	fits    func(write storage.Write, unseen int64) error
	measure func(ctx context.Context, written bool)

	// inFlight is the bytes of the writes under way, and unmeasured of those finished since the last measure.
	inFlight, unmeasured atomic.Int64
	// measuring is held by the one caller that may measure, and guards measuredAt.
	measuring  chan struct{}
	measuredAt time.Time
}

// New returns a ledger. fits judges a put by the last known size and so many more bytes. measure, which
// may be slow, makes that size show every write that has finished, and is told whether any has since last time.
func New(fits func(write storage.Write, unseen int64) error, measure func(ctx context.Context, written bool)) *Ledger {
	return &Ledger{fits: fits, measure: measure, measuring: make(chan struct{}, 1)}
}

// Admit fails with storage.ErrFull unless the put fits. Otherwise done must be called when it has ended.
func (l *Ledger) Admit(ctx context.Context, write storage.Write) (done func(), err error) {
	bytes := int64(len(write.Key) + len(write.Value))
	if l.enter(write, bytes) != nil {
		select {
		case l.measuring <- struct{}{}:
			defer func() { <-l.measuring }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if finished := l.unmeasured.Load(); finished > 0 || time.Since(l.measuredAt) >= remeasureAfter {
			l.measure(ctx, finished > 0)
			l.unmeasured.Add(-finished)
			l.measuredAt = time.Now()
		}
		if err := l.enter(write, bytes); err != nil {
			return nil, err
		}
	}
	return func() {
		l.unmeasured.Add(bytes)
		l.inFlight.Add(-bytes)
	}, nil
}

func (l *Ledger) enter(write storage.Write, bytes int64) error {
	others := l.inFlight.Add(bytes) - bytes
	err := l.fits(write, others+l.unmeasured.Load())
	if err != nil {
		l.inFlight.Add(-bytes)
	}
	return err
}
