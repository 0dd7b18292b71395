package storecopy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// ErrOccupied means that the target holds data, and was left as it is.
var ErrOccupied = errors.New("the target already holds data")

// Copy is one migration or restore.
type Copy struct {
	// Command is the storage command that a refused host tells its operator to run again.
	Command string
	// Source is read twice: to copy, and to compare.
	Source Entries
	Target Keyspace
	// Above is a revision that every copied key's will exceed. Reach, if higher, is one that the
	// target is raised to as well, unless it can't be raised.
	Above, Reach int64
	// StaleAt, if positive, lets the copy replace the target's data, unless some is newer than that revision.
	StaleAt int64
	// Freeze, if set, runs once the target has been accepted and marked, before Source is read. It
	// returns a revision that takes the place of Above.
	Freeze func() (int64, error)
	// Identity is what the target is to say of itself.
	Identity Identity
	// HandOver runs once the copy has been compared, while the target can't yet be served.
	HandOver func() error
	// Progress is called by the goroutine that called Run.
	Progress func(Progress)
}

// Progress is how far a stage has come.
type Progress struct {
	// Stage is "cleared", "copied" or "compared".
	Stage       string
	Keys, Bytes int64
	Done        bool
}

// Run leaves the target as it was, marked, or whole. A marked one is cleared and filled afresh: the
// source may have been served since, and then the revisions of the first run are too low.
func (c Copy) Run(ctx context.Context) error {
	began := time.Now()
	held, err := c.Target.readMark(ctx)
	if err != nil {
		return err
	}
	if held.revision == 0 {
		if err := c.checkVacant(ctx); err != nil {
			return err
		}
	}
	if err := c.raise(ctx); err != nil {
		return err
	}
	mustClear := held.revision != 0 || c.StaleAt > 0
	held = mark{Command: c.Command, revision: held.revision}
	if err := c.Target.writeMark(ctx, &held); err != nil {
		return err
	}
	if err := c.fill(ctx, held, mustClear, began); err != nil {
		return fmt.Errorf("%w\nThe target is unfinished and can't be served. Run the same command again to complete it",
			err)
	}
	return nil
}

func (c Copy) fill(ctx context.Context, held mark, mustClear bool, began time.Time) error {
	guard := storage.Guard{Key: c.Target.markKey(), Revision: held.revision}
	if err := c.Target.disown(ctx, guard); err != nil {
		return err
	}
	if err := c.freeze(ctx); err != nil {
		return err
	}
	if mustClear {
		if err := c.clear(ctx, guard); err != nil {
			return err
		}
	}
	err := c.writeAll(ctx, "copied", guard, func(ctx context.Context, write func(storage.Write) error) error {
		return c.Source(ctx, func(entry Entry) error {
			return write(storage.Write{Key: entry.Key, Value: entry.Value, TTL: entry.TTL})
		})
	})
	if err != nil {
		return err
	}
	if err := c.compare(ctx, began); err != nil {
		return err
	}
	c.Identity.Revision = 0
	if _, err := c.Target.SetIdentity(ctx, c.Identity, guard); err != nil {
		return err
	}
	held.Compared = true
	if err := c.Target.writeMark(ctx, &held); err != nil {
		return err
	}
	// With no history, a watch from any revision of the source ends, and its client lists again.
	if err := c.Target.Store.Compact(ctx, held.revision); err != nil {
		return fmt.Errorf("compacting the target: %w", err)
	}
	if err := c.HandOver(); err != nil {
		return err
	}
	return c.Target.removeMark(ctx, held, storage.Guard{})
}

func (c Copy) freeze(ctx context.Context) (err error) {
	if c.Freeze == nil {
		return nil
	}
	if c.Above, err = c.Freeze(); err != nil {
		return err
	}
	return c.raise(ctx)
}

func (c Copy) checkVacant(ctx context.Context) error {
	key, err := c.Target.WrittenAfter(ctx, c.StaleAt)
	switch {
	case err != nil || key == "":
		return err
	case c.StaleAt == 0:
		return fmt.Errorf("%w, such as %q", ErrOccupied, key)
	default:
		return fmt.Errorf("%w, and %q was written after that data went stale", ErrOccupied, key)
	}
}

func (c Copy) raise(ctx context.Context) error {
	current, err := c.Target.Revision(ctx)
	wanted := max(c.Above, c.Reach)
	if err != nil || current >= wanted {
		return err
	}
	err = c.Target.Store.RaiseRevision(ctx, wanted)
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, storage.ErrUnsupported):
		return fmt.Errorf("raising the target's revision: %w", err)
	case current >= c.Above:
		return nil
	default:
		return fmt.Errorf("the target is at revision %d, and resourceVersions must not go backwards: "+
			"raise it by N = %d, and run this command again. No key was copied: %w",
			current, wanted-current, err)
	}
}

func (c Copy) clear(ctx context.Context, guard storage.Guard) error {
	return c.writeAll(ctx, "cleared", guard, func(ctx context.Context, write func(storage.Write) error) error {
		return c.Target.items(ctx, 0, func(items []storage.Item) error {
			for _, item := range items {
				if err := write(storage.Write{Key: item.Key, IfRevision: item.Revision, Delete: true}); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// writeAll commits what produce hands it, several writes at a time.
func (c Copy) writeAll(
	ctx context.Context, stage string, guard storage.Guard,
	produce func(context.Context, func(storage.Write) error) error,
) error {
	progress := Progress{Stage: stage}
	commits, ctx := errgroup.WithContext(ctx)
	commits.SetLimit(inFlight)
	err := produce(ctx, func(write storage.Write) error {
		write.Guard = guard
		commits.Go(func() error {
			_, err := c.Target.commit(ctx, write)
			return err
		})
		c.count(&progress, write.Value)
		return ctx.Err()
	})
	// A failed commit cancels produce, and is the better reason.
	if failed := commits.Wait(); failed != nil {
		return failed
	}
	if err == nil {
		progress.Done = true
		c.Progress(progress)
	}
	return err
}

func (c Copy) count(progress *Progress, value []byte) {
	progress.Keys++
	progress.Bytes += int64(len(value))
	c.Progress(*progress)
}
