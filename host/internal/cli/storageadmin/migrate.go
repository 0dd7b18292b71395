package storageadmin

import (
	"context"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
)

// Migrate copies the data directory's store to the one that the settings in to name, and returns
// that. With replaceStale, the target may be a store that this directory's data was migrated from.
func Migrate(ctx context.Context, options Options, to *config.Settings, replaceStale bool) (datadir.Backend, error) {
	var none datadir.Backend
	if from := options.Settings; to.StoragePrefix != from.StoragePrefix {
		return none, fmt.Errorf("storagePrefix is %s in the source's settings and %s in the target's; "+
			"a migration keeps every key, so make them the same", from.StoragePrefix, to.StoragePrefix)
	}
	dir, err := lock(ctx, options.Settings.DataDir)
	if err != nil {
		return none, err
	}
	defer dir.Close()
	m := migration{Options: options, dir: dir, replaceStale: replaceStale}
	if m.record, err = datadir.Read(options.Settings.DataDir); err != nil {
		return none, err
	}
	if m.source, err = describe(ctx, options.Settings, options.Logger.Named("source")); err != nil {
		return none, fmt.Errorf("the source: %w", err)
	}
	defer m.source.close()
	if m.target, err = describe(ctx, to, options.Logger.Named("target")); err != nil {
		return none, fmt.Errorf("the target: %w", err)
	}
	defer m.target.close()
	err = m.run(ctx)
	return m.target.Backend, err
}

type migration struct {
	Options
	dir            *datadir.Dir
	record         datadir.Record
	source, target *store
	replaceStale   bool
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
	if err := target.start(ctx); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	if m.record.Matches(target.Backend) && m.record.StaleAt(source.Backend) > 0 {
		if concluded, err := target.Conclude(ctx); err != nil || concluded {
			return err
		}
	}
	if err := source.startCurrent(ctx, m.Settings.DataDir); err != nil {
		if m.record.Backend == target.Backend {
			return fmt.Errorf("nothing to do: the data of %s is already in %s", m.Settings.DataDir, target.Backend)
		}
		return fmt.Errorf("the source: %w", err)
	}
	if source.Backend == target.Backend && source.StoreID != "" {
		return same
	}
	revision, err := source.Readable(ctx)
	if err != nil {
		return fmt.Errorf("the source, %s: %w", source.Backend, err)
	}
	// A record that names only the plugin, or none, would let a half-filled target pass for the source.
	if err := m.dir.RecordBackend(source.Backend); err != nil {
		return err
	}

	job := storecopy.Copy{
		Command:  "migrate",
		Source:   source.At(0),
		Target:   target.Keyspace,
		Above:    revision,
		Progress: m.Progress,
		HandOver: func() error {
			// The comparison passes over a write that the copy has caught, or that kept the value.
			switch key, err := source.WrittenAfter(ctx, revision); {
			case err != nil:
				return fmt.Errorf("the source: %w", err)
			case key != "":
				return fmt.Errorf("%q was written in the source during the copy; stop every server that uses it", key)
			}
			return m.dir.SwitchBackend(target.Backend, datadir.Stale{Backend: source.Backend, Revision: revision})
		},
	}
	staleAt := m.record.StaleAt(target.Backend)
	if m.replaceStale {
		job.StaleAt = staleAt
	}
	err = job.Run(ctx)
	switch {
	case !errors.Is(err, storecopy.ErrOccupied):
		return err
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
