// Package repair brings the bitmaps in line with the Services.
//
// A pass compares the bitmaps with the Services at one revision, and mostly finds nothing to change.
// Otherwise it raises the epoch, and compares again at the very revision of the raise. No write that
// was then in flight can commit any more, so the Services of that revision are all the holders that
// the values recorded by then will ever have. The pass then saves the difference, guarded by the new
// epoch, which voids it if another pass has begun to change anything.
//
// The order matters. Freeing first would leave a gap in which a frozen host stores the value.
// Trusting the first comparison would miss a Service written between it and the raise. Comparing
// at any later revision would mistake values allocated since the raise for leaks. A pass that dies
// after the raise has only made some writes start over.
package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/codec"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/pool"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// tries bounds how often one pass starts over because another host got in between.
	tries = 8
	// Random pauses keep two hosts from voiding each other's passes in turn.
	firstPause, lastPause = 2 * time.Millisecond, 128 * time.Millisecond
)

var errOvertaken = errors.New("other hosts kept repairing at the same time; check that all have the same ranges")

// Range is a pool with what repair knows about it.
type Range struct {
	*pool.Pool
	// checked is false until this process has compared the bitmap with the Services, since a program
	// that keeps no bitmap may have written some. It is false again once the bitmap is found unsound.
	checked atomic.Bool
	shared  atomic.Pointer[map[uint64]bool]
	unused  map[uint64]int
	// passed is false until this process has finished a pass over the range.
	passed bool
}

// Shared reports whether the last pass found several Services with that value. One of them going does not free it.
func (r *Range) Shared(offset uint64) bool {
	shared := r.shared.Load()
	return shared != nil && (*shared)[offset]
}

// Options configures a Repairer.
type Options struct {
	Store storage.Store
	// ServicePrefix begins the key of every Service.
	ServicePrefix string
	Fence         pool.Fence
	// Ranges has the primary CIDR first.
	Ranges []*Range
	// Report must not block.
	Report func(Finding)
	Logger hclog.Logger
}

// Repairer runs one pass at a time.
type Repairer struct {
	Options
	turn chan struct{}
}

// New returns a Repairer. It does no I/O.
func New(options Options) *Repairer { return &Repairer{Options: options, turn: make(chan struct{}, 1)} }

// Use runs work, which uses target's pool, once that is fit for use. It runs it again after ErrUnsound.
func (r *Repairer) Use(ctx context.Context, target *Range, work func() error) error {
	for {
		if !target.checked.Load() {
			if err := r.Pass(ctx); err != nil {
				return err
			}
		}
		if err := work(); !errors.Is(err, pool.ErrUnsound) {
			return err
		}
		target.checked.Store(false)
	}
}

// Pass repairs the ranges that are due. It also makes any other fit for use, without counting that
// towards freeing its leaks.
func (r *Repairer) Pass(ctx context.Context, due ...*Range) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var tasks []*task
	for _, target := range r.Ranges {
		if isDue := slices.Contains(due, target); isDue || !target.checked.Load() {
			tasks = append(tasks, &task{Range: target, due: isDue})
		}
	}
	backoff := retry.Backoff{First: firstPause, Max: lastPause, Jitter: 1}
	for try := 0; len(tasks) > 0; try++ {
		if try == tries {
			return errOvertaken
		}
		if try > 0 && !backoff.Wait(ctx) {
			return ctx.Err()
		}
		if err := r.try(ctx, tasks); err != nil {
			return err
		}
		tasks = slices.DeleteFunc(tasks, func(t *task) bool { return t.done })
	}
	return nil
}

// task is one range's part in a pass.
type task struct {
	*Range
	due, done bool

	revision int64
	// recorded is as much of the stored bitmap as can be read and lies in the range.
	recorded *bitmap.Bitmap
	sound    bool
	plan     plan
}

func (t *task) changes() bool { return !t.sound || len(t.plan.record)+len(t.plan.free) > 0 }

// try marks the tasks that no other host got in the way of as done.
func (r *Repairer) try(ctx context.Context, tasks []*task) error {
	fence, revision, err := r.Store.Get(ctx, r.Fence.Key)
	if err != nil {
		return fmt.Errorf("reading the epoch: %w", err)
	}
	if string(fence.Value) != r.Fence.Ranges {
		return r.takeOver(ctx, tasks, fence, revision)
	}
	epoch := fence.Revision
	if err := r.survey(ctx, tasks, revision); err != nil {
		return err
	}
	if slices.ContainsFunc(tasks, (*task).changes) {
		epoch, err = r.raise(ctx, epoch, r.Fence.Ranges)
		if epoch == 0 {
			return err
		}
		if err := r.survey(ctx, tasks, epoch); err != nil {
			return err
		}
	}
	var saves errgroup.Group
	for _, t := range tasks {
		saves.Go(func() (err error) {
			t.done, err = r.save(ctx, t, epoch)
			if t.done {
				r.finish(t)
			}
			return err
		})
	}
	return saves.Wait()
}

// raise returns the new epoch, or 0 if it failed or another host came first.
func (r *Repairer) raise(ctx context.Context, epoch int64, value string) (int64, error) {
	raised, err := r.Store.Commit(ctx, storage.Write{
		Key: r.Fence.Key, IfRevision: epoch, Value: []byte(value), UseReserve: true,
	})
	if err != nil {
		return 0, fmt.Errorf("raising the epoch: %w", err)
	}
	if !raised.Committed {
		return 0, nil
	}
	return raised.Revision, nil
}

func (r *Repairer) save(ctx context.Context, t *task, epoch int64) (bool, error) {
	if !t.changes() {
		return true, nil
	}
	if t.sound {
		// Allocations made since the raise touch other values, so the difference still holds beside them.
		saved, err := t.Amend(ctx, epoch, t.plan.free, t.plan.record)
		if errors.Is(err, pool.ErrUnsound) {
			return false, nil
		}
		return saved, err
	}
	return r.overwrite(ctx, t, epoch)
}

// overwrite saves the plan if the bitmap is still as it was surveyed.
func (r *Repairer) overwrite(ctx context.Context, t *task, epoch int64) (bool, error) {
	t.recorded.SetAll(t.plan.free, false)
	t.recorded.SetAll(t.plan.record, true)
	outcome, err := r.Store.Commit(ctx, storage.Write{
		Key: t.Key, IfRevision: t.revision, Value: codec.EncodeAllocation(t.recorded),
		Guard: storage.Guard{Key: r.Fence.Key, Revision: epoch}, UseReserve: true,
	})
	if err != nil {
		return false, fmt.Errorf("saving %s: %w", t.Key, err)
	}
	if outcome.Committed && t.revision != 0 && !t.sound {
		r.Logger.Warn("rebuilt a bitmap that was damaged, of another range or written by another program",
			"key", t.Key, "range", t.Space.Extent)
	}
	return outcome.Committed, nil
}

func (r *Repairer) finish(t *task) {
	if t.due {
		t.unused = t.plan.unused
	}
	t.passed = true
	t.shared.Store(new(t.plan.shared))
	t.checked.Store(true)
	for _, finding := range t.plan.findings {
		r.Report(finding)
	}
}
