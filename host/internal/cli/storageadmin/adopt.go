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
}

// Adopt binds the data directory to whatever the store that the settings name holds. unfence lets
// that be the source of a migration.
func Adopt(ctx context.Context, options Options, unfence bool) (adopted Adopted, _ error) {
	open := options.directory()
	open.Repair = true
	err := withDir(ctx, open, func(dir *datadir.Dir) error {
		s, err := describe(ctx, options.Settings, options.Logger)
		if err != nil {
			return err
		}
		defer s.close()
		if err := s.start(ctx, options.Opened); err != nil {
			return err
		}
		if adopted, err = s.adopt(ctx, dir, unfence); err != nil {
			return fmt.Errorf("%s: %w", s.Backend, err)
		}
		return nil
	})
	return adopted, err
}

func (s *store) adopt(ctx context.Context, dir *datadir.Dir, unfence bool) (Adopted, error) {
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
	if found.Fenced() && !unfence {
		return adopted, fmt.Errorf("it has been stale since a migration to %q, and lacks every write made there; "+
			"to give those up, stop that store's hosts and add --unfence", found.Fence.To)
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
	if err != nil {
		return adopted, err
	}
	adopted.Cluster = found.ID
	return adopted, dir.Bind(s.Backend, s.exclusive, found.Cluster)
}
