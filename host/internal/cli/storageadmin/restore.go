package storageadmin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

// lostWrites is more than a store is taken to have committed between a backup and its restore.
const lostWrites = 1_000_000_000

// Restored is the outcome of Restore.
type Restored struct {
	Backend datadir.Backend
	Cluster string
	// Before is the cluster that the data directory belonged to, if that was another.
	Before string
}

// Restore loads a backup into the empty store that the settings name. The data directory is made if
// need be, and belongs to that store and the backup's cluster from then on.
func Restore(ctx context.Context, options Options, from *backup.Backup) (restored Restored, _ error) {
	settings := options.Settings
	if from.Prefix != settings.StoragePrefix {
		return restored, fmt.Errorf("the backup's keys are under %q, but storagePrefix is %s; make it the same",
			from.Prefix, settings.StoragePrefix)
	}
	err := asOwner(settings.DataDir, func() error {
		target, err := describe(ctx, settings, options.Logger)
		if err != nil {
			return err
		}
		open := options.directory()
		open.Repair = true
		dir, err := datadir.Open(ctx, open)
		if err != nil {
			target.close()
			return err
		}
		defer dir.Close()
		defer target.close()
		if err := target.start(ctx, options.Opened); err != nil {
			return err
		}
		restored, err = fill(ctx, options, from, dir, target)
		return err
	})
	return restored, err
}

func fill(
	ctx context.Context, options Options, from *backup.Backup, dir *datadir.Dir, target *store,
) (Restored, error) {
	record, _ := datadir.Read(dir.Path()) // A damaged record is as good as none.
	identity := storecopy.Identity{Cluster: storecopy.NextCopy(from.Cluster.ID, from.Cluster, record.Cluster)}
	restored := Restored{Backend: target.Backend, Cluster: identity.ID}
	if record.Cluster.ID == "" || record.Cluster.ID == identity.ID {
		identity.From = record.StoreID
	} else {
		restored.Before = record.Cluster.ID
	}
	err := storecopy.Copy{
		Command:  "restore",
		Source:   from.Entries,
		Target:   target.Keyspace,
		Identity: identity,
		Above:    from.Revision + lostWrites,
		Reach:    continuity.Ahead(from.Revision, time.Now()),
		Progress: options.Progress,
		HandOver: func() error { return dir.Bind(target.Backend, target.exclusive, identity.Cluster) },
	}.Run(ctx)
	if errors.Is(err, storecopy.ErrOccupied) {
		err = fmt.Errorf("%s of data directory %s: %w; restore into an empty one, or move its data away first",
			target.Backend, dir.Path(), err)
	}
	return restored, err
}
