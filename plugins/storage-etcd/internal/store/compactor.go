package store

import (
	"context"
	"fmt"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// Compactor keeps between one and two intervals of history. It takes turns with every other API
// server on the same etcd, kube-apiserver included: whoever finds the version of CompactionKey
// unchanged after a whole interval stores in it the revision that it saw back then, and compacts to that.
type Compactor struct {
	store    *Store
	interval time.Duration

	// What the last pass saw, and when.
	version, revision int64
	seenAt            time.Time
	// owed is a revision that was announced and not yet compacted.
	owed int64
}

// NewCompactor returns a compactor whose Pass is to be called once an interval.
func NewCompactor(store *Store, interval time.Duration) *Compactor {
	return &Compactor{store: store, interval: interval}
}

// Pass does one round. The first only looks, so that a start writes nothing and a restart never
// shortens the history.
func (c *Compactor) Pass(ctx context.Context) error {
	var err error
	switch {
	case c.revision == 0:
		err = c.look(ctx)
	case c.store.now().Sub(c.seenAt) >= c.interval: // a failed pass is retried sooner than that
		err = c.claim(ctx)
	}
	if err != nil || c.owed == 0 {
		return err
	}
	if err := c.store.Compact(ctx, c.owed); err != nil {
		return fmt.Errorf("compacting to revision %d: %w", c.owed, err)
	}
	c.owed = 0
	return nil
}

func (c *Compactor) look(ctx context.Context) error {
	response, err := c.store.read(ctx, &pb.RangeRequest{Key: []byte(CompactionKey)})
	if err != nil {
		return fmt.Errorf("reading %s: %w", CompactionKey, err)
	}
	c.version, c.revision, c.seenAt = only(response).GetVersion(), response.Header.Revision, c.store.now()
	return nil
}

func (c *Compactor) claim(ctx context.Context) error {
	key := []byte(CompactionKey)
	response, err := c.store.etcd.Txn(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{{
			Key: key, Target: pb.Compare_VERSION, Result: pb.Compare_EQUAL,
			TargetUnion: &pb.Compare_Version{Version: c.version},
		}},
		Success: []*pb.RequestOp{Put(&pb.PutRequest{Key: key, Value: strconv.AppendInt(nil, c.revision, 10)})},
		Failure: []*pb.RequestOp{get(&pb.RangeRequest{Key: key})},
	})
	if Is(err, rpctypes.ErrGRPCNoSpace) {
		// No server can take its turn then, and only compaction makes room.
		c.owed = c.revision
		return c.look(ctx)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", CompactionKey, translate(ctx, err))
	}
	if response.Succeeded {
		c.owed = c.revision
		c.version++
	} else {
		c.version = only(response.Responses[0].GetResponseRange()).GetVersion()
	}
	c.revision, c.seenAt = response.Header.Revision, c.store.now()
	return nil
}
