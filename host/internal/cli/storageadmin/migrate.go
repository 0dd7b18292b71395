package storageadmin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecheck"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// writesBeforeFence is added to what an external etcd must be raised by, since the source moves on
	// while that is done, if only by the fence.
	writesBeforeFence = 1_000_000
	// hostsStop lets writes that were under way at the fence land before the copy. None is acknowledged,
	// but one that lands later fails the migration.
	hostsStop       = storecheck.Interval
	withdrawTimeout = 10 * time.Second
)

// Migrate copies the data directory's store to the one that the settings in to name, and returns
// that. With replaceStale, the target may be a store that this directory's data was migrated from.
func Migrate(ctx context.Context, options Options, to *config.Settings, replaceStale bool) (datadir.Backend, error) {
	if from := options.Settings; to.StoragePrefix != from.StoragePrefix {
		return datadir.Backend{}, fmt.Errorf("storagePrefix is %s in the source's settings and %s in the target's; "+
			"a migration keeps every key, so make them the same", from.StoragePrefix, to.StoragePrefix)
	}
	var reached datadir.Backend
	err := withDir(ctx, options.directory(), func(dir *datadir.Dir) (err error) {
		m := migration{Options: options, dir: dir, replaceStale: replaceStale, name: rand.Text()}
		if m.record, err = datadir.Read(dir.Path()); err != nil {
			return err
		}
		if m.source, err = describe(ctx, options.Settings, options.Logger.Named("source")); err != nil {
			return fmt.Errorf("the source: %w", err)
		}
		defer m.source.close()
		if m.target, err = describe(ctx, to, options.Logger.Named("target")); err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		defer m.target.close()
		err = m.run(ctx)
		reached = m.target.Backend
		return err
	})
	return reached, err
}

// migration marks the target, fences the source, copies, and then binds the data directory to the
// target. That last step commits it: storecheck.Admit undoes or finishes one that was killed.
type migration struct {
	Options
	dir            *datadir.Dir
	record         datadir.Record
	source, target *store
	replaceStale   bool
	// name tells this run's fence from any other.
	name string
}

func (m migration) run(ctx context.Context) error {
	source, target := m.source, m.target
	same := fmt.Errorf("source and target are both %s; --config, --set and BULKHEAD_* say where the data is, "+
		"and --to where it goes", source.Backend)
	// The second process on such a store would only wait for the first.
	if source.exclusive && target.exclusive && source.Use == target.Use &&
		source.Backend.Store == target.Backend.Store {
		return same
	}
	if err := target.start(ctx, m.Opened); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	if concluded, err := m.conclude(ctx); err != nil || concluded {
		return err
	}
	identity, err := source.startCurrent(ctx, m.dir, m.Options)
	if err != nil {
		if m.record.Backend == target.Backend && m.record.StaleAt(source.Backend) > 0 {
			return fmt.Errorf("nothing to do: the data of %s is already in %s", m.Settings.DataDir, target.Backend)
		}
		return fmt.Errorf("the source: %w", err)
	}
	// Two new etcds of one member each have the same ID, so only what they hold tells them apart.
	if source.Backend == target.Backend && source.StoreID != "" {
		if empty, err := target.Empty(ctx); err != nil || !empty && target.Servable(ctx) == nil {
			return cmp.Or(err, same)
		}
	}
	return m.copy(ctx, identity)
}

// conclude finishes a run that was cut off after its hand-over, and reports whether there was one.
func (m migration) conclude(ctx context.Context) (bool, error) {
	if !m.record.Matches(m.target.Backend) || m.record.StaleAt(m.source.Backend) == 0 {
		return false, nil
	}
	found, err := m.target.Identity(ctx)
	if err != nil || m.record.Cluster.ID != "" && found.Cluster != m.record.Cluster {
		return false, err
	}
	return m.target.Conclude(ctx, found)
}

func (m migration) copy(ctx context.Context, identity storecopy.Identity) error {
	source, target := m.source, m.target
	revision, err := source.Readable(ctx)
	if err != nil {
		return fmt.Errorf("the source, %s: %w", source.Backend, err)
	}
	next := identity
	next.Cluster = storecopy.NextCopy(identity.ID, identity.Cluster)
	next.From = cmp.Or(identity.From, source.StoreID)
	identity.ID = next.ID
	fenced := false
	var entries storecopy.Entries
	var carried *keyring.Keys
	job := storecopy.Copy{
		Command:  "migrate",
		Source:   func(ctx context.Context, visit func(storecopy.Entry) error) error { return entries(ctx, visit) },
		Target:   target.Keyspace,
		Identity: next,
		Above:    revision,
		Reach:    revision + writesBeforeFence,
		Progress: m.Progress,
		Freeze: func() (_ int64, err error) {
			if fenced, err = m.fence(ctx, identity, next.Since); err == nil {
				revision, err = source.Revision(ctx)
			}
			if err == nil {
				entries, carried, err = m.protected(ctx)
			}
			return revision, err
		},
		HandOver: func() error {
			if err := m.checkUntouched(ctx, revision, fenced); err != nil {
				return err
			}
			if carried != nil {
				if err := m.Keys().Keep(carried); err != nil {
					return err
				}
			}
			left := datadir.Stale{Backend: source.Backend, Revision: revision}
			return m.dir.Bind(target.Backend, target.exclusive, next.Cluster, left)
		},
	}
	staleAt := m.record.StaleAt(target.Backend)
	if m.replaceStale {
		job.StaleAt = staleAt
	}
	switch err = job.Run(ctx); {
	case err == nil:
		return nil
	case !errors.Is(err, storecopy.ErrOccupied):
		return errors.Join(err, m.withdraw(ctx))
	case staleAt > 0 && !m.replaceStale:
		return fmt.Errorf("%s: %w; it is the stale source of an earlier migration, which --replace-stale overwrites",
			target.Backend, err)
	case staleAt == 0 && m.replaceStale:
		return fmt.Errorf("%s: %w; --replace-stale holds only for a store that this data directory was migrated from",
			target.Backend, err)
	default:
		return fmt.Errorf("%s: %w; choose an empty one", target.Backend, err)
	}
}

// protected comes after the fence, when no host can rotate a key any more.
func (m migration) protected(ctx context.Context) (storecopy.Entries, *keyring.Keys, error) {
	keys, err := m.Keys().Current(ctx, m.source.Keyspace)
	if err != nil {
		return nil, nil, err
	}
	return backup.Protected(ctx, m.Settings, m.source.At(0), keys, m.Keys().Found)
}

// fence stops every host that shares the source. A full store that no other can reach goes without.
func (m migration) fence(ctx context.Context, identity storecopy.Identity, since int64) (fenced bool, _ error) {
	source := m.source
	if err := m.dir.Bind(source.Backend, source.exclusive, identity.Cluster); err != nil {
		return false, err
	}
	if err := m.dir.BeginLeaving(m.name); err != nil {
		return false, err
	}
	err := source.SetFence(ctx, identity, storecopy.Fence{Migration: m.name, To: m.target.String(), Since: since})
	switch {
	case errors.Is(err, storage.ErrFull) && source.exclusive:
		return false, nil
	case errors.Is(err, storage.ErrFull):
		return false, fmt.Errorf("fencing the source: %w; make room in it, or back it up and restore that", err)
	case err != nil:
		return false, fmt.Errorf("fencing the source: %w", err)
	case !source.exclusive && !retry.Sleep(ctx, hostsStop):
		return true, ctx.Err()
	}
	return true, nil
}

// checkUntouched finds the writers that a fence does not stop, such as kube-apiserver. The comparison
// passes over a write that the copy has caught, or that kept the value.
func (m migration) checkUntouched(ctx context.Context, revision int64, fenced bool) error {
	key, err := m.source.WrittenAfter(ctx, revision)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	if key != "" {
		return fmt.Errorf("%q was written in the source during the copy; stop every server that uses it", key)
	}
	identity, err := m.source.Identity(ctx)
	if err == nil && fenced && identity.Fence.Migration != m.name {
		return errors.New("another command has lifted the source's fence")
	}
	return err
}

// withdraw gives the source back to its hosts, unless the hand-over has been made.
func (m migration) withdraw(ctx context.Context) error {
	record, err := datadir.Read(m.dir.Path())
	if err != nil || record.Leaving != m.name {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	if _, err := m.source.LiftFence(ctx, m.name); err != nil {
		return fmt.Errorf("the source stays fenced until a server starts on %s: %w", m.dir.Path(), err)
	}
	return nil
}
