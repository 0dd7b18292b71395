package storageadmin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

// Bumped is the outcome of BumpRevision.
type Bumped struct {
	Backend  datadir.Backend
	From, To int64
}

// BumpRevision puts the data directory's store beyond every revision that a lost history handed out.
func BumpRevision(ctx context.Context, options Options) (bumped Bumped, _ error) {
	err := WithStore(ctx, options, func(keys storecopy.Keyspace, backend datadir.Backend) (err error) {
		if _, err = keys.Readable(ctx); err == nil {
			bumped, err = bump(ctx, keys, backend)
		}
		return err
	})
	return bumped, err
}

func bump(ctx context.Context, keys storecopy.Keyspace, backend datadir.Backend) (Bumped, error) {
	from, err := keys.Revision(ctx)
	if err != nil {
		return Bumped{}, err
	}
	to := continuity.Ahead(from, time.Now())
	switch err := keys.Store.RaiseRevision(ctx, to); {
	case errors.Is(err, storage.ErrUnsupported):
		return Bumped{}, fmt.Errorf("%s is still at revision %d; raise it by N = %d: %w", backend, from, to-from, err)
	case err != nil:
		return Bumped{}, fmt.Errorf("raising the revision of %s: %w", backend, err)
	}
	return Bumped{Backend: backend, From: from, To: to}, nil
}
