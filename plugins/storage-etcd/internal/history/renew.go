package history

import (
	"cmp"
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
)

const (
	// maxRenewed bounds the work, and the room that it takes.
	maxRenewed  = 10_000
	keysPerPage = 10_000
)

// renew gives the newest items below floor a new revision, and changes nothing else.
//
// Others may have written since the rewind, and so have given a key the very revision that it had in the
// lost history, with another value. Whoever knew the old value would take it for current, and could
// overwrite the new one. Where the histories parted is not known, but those items are the newest.
func (g *Guard) renew(ctx context.Context, floor int64) error {
	newest, err := g.newestBelow(ctx, floor)
	if err != nil {
		return err
	}
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(writers)
	for _, kv := range newest {
		writes.Go(func() error {
			same := &pb.PutRequest{Key: kv.Key, IgnoreValue: true, IgnoreLease: true}
			_, err := g.etcd.Txn(ctx, &pb.TxnRequest{
				Compare: []*pb.Compare{store.HasRevision(kv.Key, kv.ModRevision)},
				Success: []*pb.RequestOp{store.Put(same)},
			})
			return err
		})
	}
	// A full etcd must be served, or nobody could empty it.
	if err := writes.Wait(); !store.Is(err, rpctypes.ErrGRPCNoSpace) {
		return err
	}
	return nil
}

func (g *Guard) newestBelow(ctx context.Context, floor int64) ([]*mvccpb.KeyValue, error) {
	var newest []*mvccpb.KeyValue
	for span := (store.Keys{Key: []byte(g.prefix.Start), End: []byte(g.prefix.End)}); ; {
		page, err := g.etcd.Range(ctx, &pb.RangeRequest{
			Key: span.Key, RangeEnd: span.End, KeysOnly: true, Limit: keysPerPage,
		})
		if err != nil {
			return nil, err
		}
		for _, kv := range page.Kvs {
			// The revisions of the host's own keys are what its writes are guarded by.
			if kv.ModRevision < floor && !g.hostsOwn(kv.Key) {
				newest = append(newest, kv)
			}
		}
		slices.SortFunc(newest, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(b.ModRevision, a.ModRevision) })
		newest = newest[:min(len(newest), maxRenewed)]
		if !page.More {
			return newest, nil
		}
		span = span.After(page.Kvs[len(page.Kvs)-1].Key)
	}
}
