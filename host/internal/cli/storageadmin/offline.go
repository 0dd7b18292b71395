// Package storageadmin works on the store of a stopped server. It holds the data directory's lock and
// runs storage plugins alone, without their hooks and loops, so that nothing compacts a source.
package storageadmin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecheck"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/roles"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const lockWait = 3 * time.Second

// Options are common to the commands.
type Options struct {
	// Settings are those that the server runs with.
	Settings *config.Settings
	Logger   hclog.Logger
	Progress func(storecopy.Progress)
	// Opened is told of each store as soon as it has started, so that a mistake shows before a long wait.
	Opened func(datadir.Backend)
}

// withDir runs work with the data directory locked, and as its owner. It is for commands that need
// data to be there, and so makes no directory of a mistyped name.
func withDir(ctx context.Context, open datadir.Options, work func(*datadir.Dir) error) error {
	if _, err := os.Stat(open.Path); err != nil {
		return fmt.Errorf("no data directory; name it with --data-dir or --config: %w", err)
	}
	return asOwner(open.Path, func() error {
		dir, err := datadir.Open(ctx, open)
		if err != nil {
			return err
		}
		defer dir.Close()
		return work(dir)
	})
}

func (o Options) directory() datadir.Options {
	return datadir.Options{Path: o.Settings.DataDir, LockWait: lockWait}
}

// store is a storage plugin under a supervisor of its own.
type store struct {
	storecopy.Keyspace
	datadir.Backend
	exclusive bool

	plugins *supervisor.Supervisor
	spec    supervisor.Spec
	client  *storage.Client
}

// describe has the plugin check its config, and touches no data. Unless it fails, close must follow.
func describe(ctx context.Context, settings *config.Settings, logger hclog.Logger) (*store, error) {
	spec, err := roles.Spec(settings, roles.Storage.Key)
	if err != nil {
		return nil, err
	}
	s := &store{spec: spec}
	s.Prefix = settings.StoragePrefix
	options := supervisor.Options{PluginDir: settings.PluginDir, Logger: logger, StoragePrefix: s.Prefix}
	if s.plugins, err = supervisor.Open(options); err != nil {
		return nil, err
	}
	described, err := s.plugins.Check(ctx, s.spec)
	if err != nil {
		s.close()
		return nil, err
	}
	s.Backend, s.exclusive = described.Backend, described.Exclusive
	if s.Volatile() {
		s.close()
		return nil, fmt.Errorf("%s keeps nothing once its server stops; "+
			"only 'bulkhead storage backup' of a running server works with it", s.Use)
	}
	return s, nil
}

func (s *store) start(ctx context.Context, opened func(datadir.Backend)) (err error) {
	if err := s.plugins.Start(ctx, s.spec); err != nil {
		return err
	}
	s.StoreID = s.plugins.Store().StoreID
	opened(s.Backend)
	s.client, err = storage.Dial(s.plugins.Handle(s.spec.Name).Socket)
	s.Keyspace.Store = s.client
	return err
}

// startCurrent starts the store, and fails unless it holds the data directory's current data, and that has its key.
func (s *store) startCurrent(ctx context.Context, dir *datadir.Dir, options Options) (storecopy.Identity, error) {
	if err := storecheck.Described(dir.Path(), s.Backend, s.exclusive); err != nil {
		return storecopy.Identity{}, err
	}
	if err := s.start(ctx, options.Opened); err != nil {
		return storecopy.Identity{}, err
	}
	identity, err := storecheck.Admit(ctx, s.Keyspace, s.Backend, dir)
	if err != nil {
		return identity, err
	}
	keys, err := options.Keys().Current(ctx, s.Keyspace)
	if err != nil {
		return identity, err
	}
	return identity, options.verify(ctx, keys, s.At(0))
}

func (s *store) close() {
	if s.client != nil {
		_ = s.client.Close() // Every call has been answered.
	}
	s.plugins.Stop(context.Background())
}

// WithStore runs work on the store of a stopped server, once that has been found to be the data directory's.
func WithStore(ctx context.Context, options Options, work func(storecopy.Keyspace, datadir.Backend) error) error {
	return withCurrent(ctx, options, func(current *store) error { return work(current.Keyspace, current.Backend) })
}

func withCurrent(ctx context.Context, options Options, work func(*store) error) error {
	return withDir(ctx, options.directory(), func(dir *datadir.Dir) error {
		current, err := describe(ctx, options.Settings, options.Logger)
		if err != nil {
			return err
		}
		defer current.close()
		if _, err := current.startCurrent(ctx, dir, options); err != nil {
			return err
		}
		return work(current)
	})
}

// Backup writes a backup of the data directory's store to output, and returns the keyring in it, if any. A store
// that no host has given a keyring yet gets one for this backup alone, if the caller keepsKey.
func Backup(ctx context.Context, options Options, output io.Writer, keepsKey bool) (carried *keyring.Keys, _ error) {
	found := func() (*keyring.Keys, error) {
		if !keepsKey {
			return nil, errors.New("the store has no cluster key yet, so one is made for this backup; " +
				"say where it goes with --key-file")
		}
		return options.Keys().Found()
	}
	err := withCurrent(ctx, options, func(source *store) error {
		header, err := backup.Begin(ctx, source.Keyspace, time.Now())
		if err != nil {
			return fmt.Errorf("%s: %w", source.Backend, err)
		}
		// Other hosts may have rotated a key since the store was unlocked.
		keys, err := options.Keys().Current(ctx, source.Keyspace)
		if err != nil {
			return err
		}
		entries := source.At(header.Revision)
		if entries, carried, err = backup.Protected(ctx, options.Settings, entries, keys, found); err != nil {
			return err
		}
		return backup.Write(ctx, output, header, entries)
	})
	return carried, err
}
