package storageadmin

import (
	"context"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Adopted is the outcome of Adopt.
type Adopted struct {
	Backend datadir.Backend
	Cluster string
	// Empty says that the store holds no data, so that the next start begins a cluster.
	Empty bool
	// NotBumped is why an older copy, which is now the current one, could not be moved past the newer's revisions.
	NotBumped error
	// Lost is what was deleted for want of the key, if anything was.
	Lost string
}

// Adopt binds the data directory to whatever the store that the settings name holds. unfence lets
// that be the source of a migration.
func Adopt(ctx context.Context, options Options, unfence bool, key KeySource) (adopted Adopted, _ error) {
	offered, err := key.read()
	if err != nil {
		return adopted, err
	}
	open := options.directory()
	open.Repair = true
	err = withDir(ctx, open, func(dir *datadir.Dir) error {
		s, err := describe(ctx, options.Settings, options.Logger)
		if err != nil {
			return err
		}
		defer s.close()
		if err := s.start(ctx, options.Opened); err != nil {
			return err
		}
		if adopted, err = s.adopt(ctx, dir, adoption{options, offered, key.GiveUp, unfence}); err != nil {
			return fmt.Errorf("%s: %w", s.Backend, err)
		}
		return nil
	})
	return adopted, err
}

// adoption is the operator's choices.
type adoption struct {
	Options
	offered         offer
	giveUp, unfence bool
}

func (s *store) adopt(ctx context.Context, dir *datadir.Dir, chosen adoption) (Adopted, error) {
	record, _ := datadir.Read(dir.Path()) // A damaged record is as good as none.
	adopted := Adopted{Backend: s.Backend}
	if err := s.Servable(ctx); err != nil {
		return adopted, err
	}
	found, err := s.Identity(ctx)
	damaged := errors.Is(err, storecopy.ErrDamagedIdentity)
	if damaged && record.Matches(s.Backend) {
		found.ID, err = record.Cluster.ID, nil
	} else if damaged {
		found.ID, err = s.ImpliedID(ctx)
	}
	if err != nil {
		return adopted, err
	}
	if found.Fenced() && !chosen.unfence {
		return adopted, fmt.Errorf("it has been stale since a migration to %q, and lacks every write made there; "+
			"to give those up, stop that store's hosts and add --unfence", found.Fence.To)
	}
	keys, keyless, err := s.unlockToAdopt(ctx, chosen.offered, chosen.giveUp, chosen.Keys())
	if keys == nil && !keyless && found.ID == record.Cluster.ID {
		keys = chosen.Keys().Copy() // The store is from before it had them.
	}
	if err == nil && keyless {
		var deleted int64
		deleted, err = s.deleteSealed(ctx)
		adopted.Lost = lossOf(deleted)
	} else if err == nil {
		err = chosen.verify(ctx, keys, s.At(0))
	}
	if err != nil {
		return adopted, err
	}
	superseded := found.ID == record.Cluster.ID && found.Since < record.Cluster.Since
	if !superseded && found.Revision == 0 {
		superseded = record.StaleAt(s.Backend) > 0
	}
	if found.Fenced() || superseded || damaged {
		// As the newest copy, it is one that the other hosts follow by themselves.
		if _, adopted.NotBumped = bump(ctx, s.Keyspace, s.Backend); adopted.NotBumped != nil &&
			!errors.Is(adopted.NotBumped, storage.ErrUnsupported) {
			return adopted, adopted.NotBumped
		}
		found.Cluster = storecopy.NextCopy(found.ID, found.Cluster, record.Cluster,
			datadir.Cluster{Since: found.Fence.Since})
		found.Fence = storecopy.Fence{}
		found, err = s.SetIdentity(ctx, found, storage.Guard{})
	} else if found, err = s.Found(ctx, found); errors.Is(err, storage.ErrFull) && found.ID != "" {
		err = nil // A host stores it once there is room.
	}
	if err == nil {
		adopted.Empty, err = s.Empty(ctx)
	}
	if err == nil {
		err = chosen.Keys().Install(keys)
	}
	if err != nil {
		return adopted, err
	}
	adopted.Cluster = found.ID
	return adopted, dir.Bind(s.Backend, s.exclusive, found.Cluster)
}
