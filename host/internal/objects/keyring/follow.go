package keyring

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// interval is how often a host reads the store's keyring.
const interval = time.Second

// Link is what a running host gives its Ring.
type Link struct {
	Keyspace storecopy.Keyspace
	// Shared reports whether other hosts can reach the store.
	Shared func() bool
	// Self describes this host to the others.
	Self Host
	// Use puts the Ring's present CAs and ServiceAccount keys in force.
	Use func(context.Context) error
	// Traces describes the live servers that leave no Host record, as far as they leave other traces.
	Traces func(context.Context) ([]string, error)
	// RollCall provokes such servers, and reports whether one answered. It takes a while.
	RollCall func(context.Context) (bool, error)
	// End is told of a keyring that this host can't open. It must not block.
	End func(error)
}

// Attach must come before Join.
func (r *Ring) Attach(link Link) { r.link = link }

// Settle puts the cluster's keys in force, in the folder and in the server. It is part of the start.
func (r *Ring) Settle(ctx context.Context) error {
	// A rotation that began before this host showed itself has not waited for it, so it reads again afterwards.
	if err := r.announce(ctx); err != nil {
		r.options.Logger.Debug("could not show this host to the others", "error", err)
	}
	stored, local := r.pass(ctx)
	if refused(stored) {
		return stored
	}
	if diskFull(local) {
		return nil
	}
	return local
}

func refused(err error) bool { return errors.Is(err, ErrWrongKey) || errors.Is(err, errNewer) }

// Follow keeps the keys in force, and this host's record in the store, until ctx ends.
func (r *Ring) Follow(ctx context.Context) {
	// A pass may have to wait for a reload, and the host is alive meanwhile.
	var announcing sync.WaitGroup
	announcing.Go(func() {
		for retry.Sleep(ctx, interval) {
			_ = r.announce(ctx) // Each pass reports it.
		}
	})
	for warned := ""; retry.Sleep(ctx, interval); {
		stored, local := r.pass(ctx)
		if refused(stored) {
			r.link.End(stored)
		} else if stored != nil {
			r.options.Logger.Debug("could not compare the keys with the store's", "error", stored)
		}
		if local == nil {
			warned = ""
		} else if keys := r.Keys(); warned != keys.digest && ctx.Err() == nil {
			warned = keys.digest
			r.options.Logger.Warn("cannot take on the cluster's keys; rotations wait for this host", "error", local)
		}
	}
	announcing.Wait()
	r.withdraw(ctx)
}

// pass returns what went wrong with the store, and what on this host.
func (r *Ring) pass(ctx context.Context) (stored, local error) {
	release, err := acquire(ctx, r.passing)
	if err != nil {
		return err, nil
	}
	defer release()
	for {
		stored = r.update(ctx, (*Keys).renewed)
		keys := r.Keys()
		local = r.save()
		received, missed, err := r.receive(keys)
		local = errors.Join(local, err)
		if r.presence.applied.Load() != keys {
			// A key that is withdrawn must end here, even if the folder can't be written.
			if local = errors.Join(local, r.link.Use(ctx)); local == nil && !missed {
				r.presence.applied.Store(keys)
			}
		}
		if stored = errors.Join(stored, r.announce(ctx)); stored != nil || local != nil || !keys.anyStaged() {
			return stored, local
		}
		if missed {
			stored = r.restage(ctx, keys)
		} else {
			stored = r.promote(ctx, keys, received)
		}
		if stored != nil || r.Keys() == keys {
			return stored, nil
		}
	}
}

// promote adopts the staged keys, if every live host has them.
func (r *Ring) promote(ctx context.Context, keys *Keys, received []Key) error {
	if behind, err := r.behind(ctx, keys); err != nil || len(behind) > 0 {
		return err
	}
	adopt := func(now *Keys) (*Keys, error) {
		return now.adopting(received).move(Adopted, func(key Key) bool {
			known, _ := keys.find(key.Kind, key.ID)
			return known.State == Staged
		}), nil
	}
	if !r.options.Local {
		return r.update(ctx, adopt)
	}
	r.syncing <- struct{}{}
	defer func() { <-r.syncing }()
	next, err := adopt(r.Keys())
	r.hold(next)
	return err
}
