package repair

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// takeOver is a try under an epoch that is missing, or belongs to another list of ranges.
//
// Bitmaps are keyed by position, so a host with another list may have given out this host's values
// from another key. Every bitmap may then lack values, however sound it looks, and other hosts with
// this list can't tell. So the epoch is raised twice: to a value under which nobody allocates and,
// once all the bitmaps are repaired, to this list. Hosts that find the first raise made share it.
func (r *Repairer) takeOver(ctx context.Context, tasks []*task, fence storage.Item, revision int64) (err error) {
	epoch, changing := fence.Revision, "changing to "+r.Fence.Ranges
	if string(fence.Value) != changing {
		epoch, err = r.raise(ctx, epoch, changing)
		if epoch == 0 {
			return err
		}
		revision = epoch
	}
	all := slices.Clone(tasks)
	for _, target := range r.Ranges {
		if !slices.ContainsFunc(tasks, func(t *task) bool { return t.Range == target }) {
			all = append(all, &task{Range: target})
		}
	}
	if err := r.survey(ctx, all, revision); err != nil {
		return err
	}
	var saves errgroup.Group
	saved := make([]bool, len(all))
	for i, t := range all {
		saved[i] = !t.changes()
		if !saved[i] {
			saves.Go(func() (err error) {
				saved[i], err = r.overwrite(ctx, t, epoch)
				return err
			})
		}
	}
	if err := saves.Wait(); err != nil || slices.Contains(saved, false) {
		return err
	}
	epoch, err = r.raise(ctx, epoch, r.Fence.Ranges)
	if epoch == 0 {
		return err
	}
	for _, t := range all {
		t.done = true
		r.finish(t)
	}
	return nil
}
