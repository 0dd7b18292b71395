package storecheck

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

// Confirm fails unless the store may be served. It asks a shared one.
func (b *Bound) Confirm(ctx context.Context) error {
	if now := b.standing.Load(); !now.shared {
		return now.refusal
	}
	_, err := b.confirm(ctx)
	return err
}

// confirm also returns the store's revision. It takes one read, unless the permit has changed.
func (b *Bound) confirm(ctx context.Context) (int64, error) {
	if now := b.standing.Load(); now.refusal == nil && now.permit.Revision != 0 {
		permit, revision, err := b.Store.Get(ctx, now.permit.Key)
		if err != nil || permit.Revision == now.permit.Revision {
			return revision, err
		}
	}
	if err := b.review(ctx); err != nil {
		return 0, err
	}
	return b.Store.Revision(ctx)
}

// review reads anew in its turn, so that an older reading never replaces a newer one.
func (b *Bound) review(ctx context.Context) error {
	select {
	case b.reviewing <- struct{}{}:
		defer func() { <-b.reviewing }()
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", storage.ErrUnavailable, ctx.Err())
	}
	before := b.standing.Load()
	found, err := inspect(ctx, b.options.Keys)
	wrong := compare(before.held.Cluster, found)
	switch {
	case errors.Is(err, storecopy.ErrUnfinished), errors.Is(err, storecopy.ErrDamagedIdentity),
		errors.Is(err, storecopy.ErrNewerIdentity):
		wrong = &objection{"can't be served", err.Error()}
	case err != nil:
		return err
	case wrong == nil && rewound(before.held, found):
		if err = b.outrun(ctx, b.options.Keys); err == nil {
			return b.accept(ctx, found)
		}
		wrong = &objection{"has gone back in time", err.Error()}
	case wrong == nil:
		return b.accept(ctx, found)
	}
	backend, _ := b.options.Backend()
	refusal := wrong.of(backend, b.options.Dir.Path())
	next := *before
	// Clients are told no more than this, since the advice is the operator's and names files.
	next.refusal = fmt.Errorf("%w: %w, which %s", storage.ErrUnavailable, ErrWrongStore, wrong.fact)
	b.enter(next)
	if err == nil && found.ID != "" {
		b.options.End(refusal)
	} else if before.refusal == nil {
		b.options.Logger.Error("serving nothing until the cluster is back in its store", "error", refusal)
	}
	return next.refusal
}

func (b *Bound) accept(ctx context.Context, found storecopy.Identity) (err error) {
	next := *b.standing.Load()
	if next.permit, err = b.options.Keys.Permit(ctx, found); err != nil {
		return err
	}
	if next.refusal != nil {
		b.options.Logger.Info("the store holds the cluster again", "cluster", found.ID)
	}
	next.held, next.refusal = found, nil
	b.enter(next)
	return nil
}

func (b *Bound) enter(next standing) {
	if before := b.standing.Load(); (before.refusal == nil) != (next.refusal == nil) {
		next.period, next.endPeriod = context.WithCancel(context.Background())
		defer before.endPeriod()
	}
	b.standing.Store(&next)
}

// rewound holds for the cluster's data from before it was given its identity. A storage plugin takes that
// for another store, so this is the one rewind that is left to the host.
func rewound(held, found storecopy.Identity) bool { return held.Revision != 0 && found.Revision == 0 }

// outrun ends every watch, and so refills every cache.
func (b *Bound) outrun(ctx context.Context, keys storecopy.Keyspace) error {
	from, err := keys.Revision(ctx)
	if err != nil {
		return err
	}
	to := continuity.Ahead(from, time.Now())
	if err := keys.Store.RaiseRevision(ctx, to); err != nil {
		return fmt.Errorf("the store is from before the cluster had its identity; "+
			"raise its revision by N = %d, and restart every host: %w", to-from, err)
	}
	b.options.Logger.Warn("the store went back to before the cluster had its identity; every client will list again",
		"revision", from, "raised_to", to)
	return nil
}
