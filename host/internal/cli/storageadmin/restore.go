package storageadmin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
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
	// Lost is what was given up for want of the key, if anything was.
	Lost string
}

// Restore loads a backup into the empty store that the settings name. The data directory is made if
// need be, and belongs to that store and the backup's cluster from then on.
func Restore(ctx context.Context, options Options, from *backup.Backup, key KeySource) (restored Restored, _ error) {
	settings := options.Settings
	if from.Prefix != settings.StoragePrefix {
		return restored, fmt.Errorf("the backup's keys are under %q, but storagePrefix is %s; make it the same",
			from.Prefix, settings.StoragePrefix)
	}
	offered, err := key.read()
	if err != nil {
		return restored, err
	}
	entries, keys, keyless, err := unlockBackup(from, offered, key.GiveUp, options.Keys())
	if err == nil && !key.GiveUp {
		err = options.verify(ctx, keys, entries)
	}
	if err != nil {
		return restored, err
	}
	err = asOwner(settings.DataDir, func() error {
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
		restored, err = fill(ctx, options, unlocked{from, entries, keys}, dir, target)
		return err
	})
	if keyless {
		restored.Lost = lossOf(from.Sealed)
	}
	return restored, err
}

// unlocked is what can be read of a backup. keys is nil if that needs none.
type unlocked struct {
	*backup.Backup
	entries storecopy.Entries
	keys    *keyring.Keys
}

// protected keeps the directory's keyring for its own cluster, so that its other hosts can go on, and no key
// that has been retired comes back.
func (u unlocked) protected(ctx context.Context, options Options, same bool) (storecopy.Entries, *keyring.Keys, error) {
	keys := u.keys
	if own := options.Keys().Copy(); own != nil && keys != nil && (same || own.SameRing(keys)) {
		keys = own.Including(keys)
	} else if same && keys == nil {
		keys = own
	}
	return backup.Protected(ctx, options.Settings, u.entries, keys, options.Keys().Found)
}

func fill(ctx context.Context, options Options, from unlocked, dir *datadir.Dir, target *store) (Restored, error) {
	record, _ := datadir.Read(dir.Path()) // A damaged record is as good as none.
	identity := storecopy.Identity{Cluster: storecopy.NextCopy(from.Cluster.ID, from.Cluster, record.Cluster)}
	restored := Restored{Backend: target.Backend, Cluster: identity.ID}
	if record.Cluster.ID == "" || record.Cluster.ID == identity.ID {
		identity.From = record.StoreID
	} else {
		restored.Before = record.Cluster.ID
	}
	entries, keys, err := from.protected(ctx, options, record.Cluster.ID == identity.ID)
	if err != nil {
		return restored, err
	}
	err = storecopy.Copy{
		Command:  "restore",
		Source:   entries,
		Target:   target.Keyspace,
		Identity: identity,
		Above:    from.Revision + lostWrites,
		Reach:    continuity.Ahead(from.Revision, time.Now()),
		Progress: options.Progress,
		HandOver: func() error {
			if err := options.Keys().Install(keys); err != nil {
				return err
			}
			return dir.Bind(target.Backend, target.exclusive, identity.Cluster)
		},
	}.Run(ctx)
	if errors.Is(err, storecopy.ErrOccupied) {
		err = fmt.Errorf("%s of data directory %s: %w; restore into an empty one, or move its data away first",
			target.Backend, dir.Path(), err)
	}
	return restored, err
}
