package storageadmin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
)

// lostWrites is more than a store is taken to have committed between a backup and its restore.
const lostWrites = 1_000_000_000

// Restore loads a backup into the empty store that the settings name, and returns that. The data
// directory is made if need be, and belongs to that store from then on.
func Restore(ctx context.Context, options Options, from *backup.Backup) (datadir.Backend, error) {
	var none datadir.Backend
	settings := options.Settings
	if from.Prefix != settings.StoragePrefix {
		return none, fmt.Errorf("the backup's keys are under %q, but storagePrefix is %s; make it the same",
			from.Prefix, settings.StoragePrefix)
	}
	target, err := describe(ctx, settings, options.Logger)
	if err != nil {
		return none, err
	}
	dir, err := lockOrMake(ctx, settings.DataDir)
	if err != nil {
		target.close()
		return none, err
	}
	defer dir.Close()
	defer target.close()
	if err := target.start(ctx); err != nil {
		return none, err
	}
	err = storecopy.Copy{
		Command: "restore",
		Source:  from.Entries,
		Target:  target.Keyspace,
		Above:   from.Revision + lostWrites,
		// A fixed step would have two restores of one backup hand out the same revisions. No store
		// commits once a microsecond, so the clock stays ahead of them all.
		Reach:    time.Now().UnixMicro(),
		Progress: options.Progress,
		HandOver: func() error { return dir.SwitchBackend(target.Backend) },
	}.Run(ctx)
	if errors.Is(err, storecopy.ErrOccupied) {
		return none, fmt.Errorf("%s: %w; restore into an empty one, or move its data away first", target.Backend, err)
	}
	return target.Backend, err
}
