package history

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

// An external etcd's revision rises only by one with each write, so it can't jump far. Each host that has
// shown more than the others raises it further, when it checks.
const (
	// margin covers what a host that is down may have shown beyond this one.
	margin = 1000
	// maxWrites take a few minutes. They are compacted in rounds, so that they can't fill etcd.
	maxWrites, writesPerRound = 1_000_000, 10_000
	writers                   = 64
)

// floorAfter chooses the first revision of the history that follows a rewind.
func (g *Guard) floorAfter(ctx context.Context, shown, current int64) (int64, error) {
	if g.network == nil {
		return continuity.Ahead(max(shown, current), time.Now()), nil
	}
	done, err := g.compacted(ctx, shown)
	if done {
		return shown + 1, nil
	}
	return max(shown, current) + margin, err
}

// compacted reports whether a revision is gone, as after another host's work, or a restore that raised it.
func (g *Guard) compacted(ctx context.Context, revision int64) (bool, error) {
	_, err := g.itemAt(ctx, store.CompactionKey, revision)
	if errors.Is(err, storage.ErrCompacted) || errors.Is(err, storage.ErrFutureRevision) {
		return errors.Is(err, storage.ErrCompacted), nil
	}
	return false, err
}

// raise brings etcd from current to floor, and compacts. It can be repeated, also by several hosts at once.
func (g *Guard) raise(ctx context.Context, current, floor int64) error {
	if g.network == nil {
		return g.direct.RaiseRevision(ctx, floor)
	}
	if floor-current > maxWrites {
		return refusal{fmt.Errorf("etcd has gone back in time to revision %d, too far for its API to raise it to %d. "+
			"Stop etcd, and restore its snapshot with 'etcdutl snapshot restore FILE --bump-revision %d "+
			"--mark-compacted'. Serving then resumes by itself",
			current, floor, continuity.Ahead(floor, time.Time{})-current)}
	}
	for {
		goal := min(current+writesPerRound, floor)
		reached, err := g.writeUpTo(ctx, current, goal)
		// This also makes room in an etcd that is full.
		compacted := g.etcd.Compact(ctx, min(reached, floor))
		switch {
		case err != nil:
			return fmt.Errorf("raising etcd's revision to %d after a rewind: %w", floor, err)
		case compacted != nil && !store.Is(compacted, rpctypes.ErrGRPCCompacted, rpctypes.ErrGRPCPermissionDenied):
			return fmt.Errorf("compacting etcd after a rewind: %w", compacted)
		case reached >= floor:
			return g.renew(ctx, floor)
		}
		current = reached
	}
}

// writeUpTo writes the key that every API server may write and no watch of objects sees. Its value is
// the revision that is about to be compacted, as always.
func (g *Guard) writeUpTo(ctx context.Context, current, goal int64) (int64, error) {
	put := &pb.PutRequest{Key: []byte(store.CompactionKey), Value: strconv.AppendInt(nil, goal, 10)}
	request := &pb.TxnRequest{Success: []*pb.RequestOp{store.Put(put)}}
	var reached atomic.Int64
	reached.Store(current)
	var failure atomic.Pointer[error]
	var writing sync.WaitGroup
	for range writers {
		writing.Go(func() {
			for reached.Load() < goal && failure.Load() == nil {
				response, err := g.etcd.Txn(ctx, request)
				if err != nil {
					failure.Store(&err)
					return
				}
				raiseTo(&reached, response.Header.Revision)
			}
		})
	}
	writing.Wait()
	if err := failure.Load(); err != nil {
		return reached.Load(), *err
	}
	return reached.Load(), nil
}
