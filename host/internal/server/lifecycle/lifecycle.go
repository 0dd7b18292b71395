// Package lifecycle takes an ordered list of components through a check, a start, reloads and a stop.
//
// A generation, G, is all that is built from one reading of the settings. The components fill it in,
// each for the later ones. Wherever a step gets an old generation, that is nil but in a reload.
package lifecycle

import (
	"context"
	"errors"
	"slices"
)

// Component is one part of a server. Every step is optional.
type Component[G any] struct {
	// Check reads what the part needs into next, and refuses what is wrong. It writes no file.
	Check func(old, next *G) error
	// Rehearse takes the place of Start in a dry run, for what Start would find out by doing.
	Rehearse func(ctx context.Context, first *G) error
	// Start builds what lasts for the whole run. After an error it has left nothing to stop.
	Start func(ctx context.Context, first *G) error
	// Prepare does all that can fail in taking a generation on. It follows Start, and comes again in
	// each reload. After an error it has left nothing to discard.
	Prepare func(ctx context.Context, old, next *G) (Change, error)
	// Amend takes the place of Prepare where next is a copy of old with some part replaced. It builds
	// again what depends on other parts, and reads no file.
	Amend func(ctx context.Context, old, next *G) (Change, error)
	Stop  func()
}

// Change is what is left to do after Prepare. Every step is optional.
type Change struct {
	// Discard undoes Prepare, because a later component has rejected the reload.
	Discard func()
	// Commit comes just before requests go to the new generation.
	Commit func()
	// Finish comes after that, and retires what the old one used. Its error fails a start, but is too
	// late to reject a reload.
	Finish func(ctx context.Context) error
}

// List has the components in the order in which they start.
type List[G any] []Component[G]

// Check comes before Rehearse, Start and Apply.
func (l List[G]) Check(old, next *G) error {
	for _, c := range l {
		if c.Check == nil {
			continue
		}
		if err := c.Check(old, next); err != nil {
			return err
		}
	}
	return nil
}

// Rehearse is a dry run of Start.
func (l List[G]) Rehearse(ctx context.Context, first *G) error {
	for _, c := range l {
		if c.Rehearse == nil {
			continue
		}
		if err := c.Rehearse(ctx, first); err != nil {
			return err
		}
	}
	return nil
}

// Start starts each component and applies first to it, before it goes on to the next. It returns
// those that must be stopped, also with an error.
func (l List[G]) Start(ctx context.Context, first *G) (started List[G], _ error) {
	for i, c := range l {
		if c.Start != nil {
			if err := c.Start(ctx, first); err != nil {
				return l[:i], err
			}
		}
		unfinished, err := List[G]{c}.Apply(ctx, nil, first, nil)
		if err = errors.Join(append(unfinished, err)...); err != nil {
			return l[:i+1], err
		}
	}
	return l, nil
}

// Apply has every component take next on or, after an error, none. swap comes between the commits
// and the finishes, whose errors are returned as unfinished.
func (l List[G]) Apply(ctx context.Context, old, next *G, swap func()) (unfinished []error, _ error) {
	var changes []Change
	for _, c := range l {
		if c.Prepare == nil {
			continue
		}
		change, err := c.Prepare(ctx, old, next)
		if err != nil {
			for _, earlier := range slices.Backward(changes) {
				optionally(earlier.Discard)
			}
			return nil, err
		}
		changes = append(changes, change)
	}
	for _, change := range changes {
		optionally(change.Commit)
	}
	optionally(swap)
	for _, change := range changes {
		if change.Finish == nil {
			continue
		}
		if err := change.Finish(ctx); err != nil {
			unfinished = append(unfinished, err)
		}
	}
	return unfinished, nil
}

// Amend is Apply for a next that is a copy of old with some part replaced.
func (l List[G]) Amend(ctx context.Context, old, next *G, swap func()) (unfinished []error, _ error) {
	amending := make(List[G], len(l))
	for i, c := range l {
		amending[i].Prepare = c.Amend
	}
	return amending.Apply(ctx, old, next, swap)
}

// Stop goes in reverse.
func (l List[G]) Stop() {
	for _, c := range slices.Backward(l) {
		optionally(c.Stop)
	}
}

func optionally(step func()) {
	if step != nil {
		step()
	}
}
