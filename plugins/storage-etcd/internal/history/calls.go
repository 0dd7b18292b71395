package history

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

var errBehind = errors.New("etcd answered from an earlier revision than it had before")

// guarded makes a call that can be repeated, once a check has passed, and again if it failed for want of another.
func guarded[T any](ctx context.Context, g *Guard, call func(context.Context) (T, error)) (T, error) {
	for {
		c, err := g.passed(ctx)
		if err != nil {
			var none T
			return none, err
		}
		if result, err := call(g.during(ctx, c)); err == nil || !g.outdated(c) {
			return result, err
		}
	}
}

func (g *Guard) do(ctx context.Context, call func(context.Context) error) error {
	_, err := guarded(ctx, g, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
	return err
}

// lost stands in for compaction, which an etcd user may not be allowed.
func (g *Guard) lost(revision int64) bool { return revision > 0 && revision < g.floor.Load() }

// Range implements store.Etcd.
func (g *Guard) Range(ctx context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	// The host judges a store by its own keys. One that it refuses, such as a copy that the cluster has left,
	// has other revisions than those shown, and must be neither raised nor noted.
	if g.latest.Load() == nil && request.RangeEnd == nil && g.hostsOwn(request.Key) {
		return g.etcd.Range(ctx, request)
	}
	return guarded(ctx, g, func(ctx context.Context) (*pb.RangeResponse, error) {
		if g.lost(request.Revision) {
			return nil, rpctypes.ErrGRPCCompacted
		}
		shown := g.shown.Load()
		response, err := g.etcd.Range(ctx, request)
		if err != nil {
			return nil, err
		}
		// Behind a proxy that keeps its connections, this is the only sign.
		if response.Header.Revision < shown {
			g.doubts.Add(1)
			return nil, errBehind
		}
		g.noteRevision(response.Header.Revision)
		g.noteUse(request.Key)
		return response, nil
	})
}

// Scan implements store.Etcd.
func (g *Guard) Scan(span store.Keys, revision, count int64) store.Scanner {
	scan := g.etcd.Scan(span, revision, count)
	return func(ctx context.Context, limit int64) ([]*mvccpb.KeyValue, error) {
		return guarded(ctx, g, func(ctx context.Context) ([]*mvccpb.KeyValue, error) {
			if g.lost(revision) {
				return nil, rpctypes.ErrGRPCCompacted
			}
			return scan(ctx, limit)
		})
	}
}

// Txn implements store.Etcd, for transactions that change one key if they succeed.
func (g *Guard) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	for {
		c, err := g.passed(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", store.ErrNotSent, err)
		}
		shown := g.shown.Load()
		response, err := g.etcd.Txn(g.during(ctx, c), request)
		switch {
		case errors.Is(err, store.ErrNotSent) && g.outdated(c):
			continue
		case err != nil:
			return nil, err
		case response.Header.Revision < shown:
			g.doubts.Add(1)
			return nil, errBehind
		case response.Succeeded && response.Header.Revision > g.witness.Proved():
			g.noteChange(proofOfWrite(request.Success[0], response.Header.Revision))
		default:
			g.noteRevision(response.Header.Revision)
		}
		g.noteUse(request.Compare[0].Key)
		return response, nil
	}
}

// Admit implements store.Etcd.
func (g *Guard) Admit(ctx context.Context, write storage.Write) (func(), error) {
	return g.etcd.Admit(ctx, write)
}

// Usage implements store.Etcd.
func (g *Guard) Usage(ctx context.Context) (storage.Usage, error) { return g.etcd.Usage(ctx) }

// Shrink implements store.Etcd.
func (g *Guard) Shrink(ctx context.Context) error { return g.do(ctx, g.etcd.Shrink) }

// Compact implements store.Etcd.
func (g *Guard) Compact(ctx context.Context, revision int64) error {
	return g.do(ctx, func(ctx context.Context) error { return g.etcd.Compact(ctx, revision) })
}

// RaiseRevision implements store.Etcd.
func (g *Guard) RaiseRevision(ctx context.Context, revision int64) error {
	return g.do(ctx, func(ctx context.Context) error { return g.etcd.RaiseRevision(ctx, revision) })
}

// LeaseGrant implements store.Etcd.
func (g *Guard) LeaseGrant(ctx context.Context, seconds int64) (int64, error) {
	return guarded(ctx, g, func(ctx context.Context) (int64, error) { return g.etcd.LeaseGrant(ctx, seconds) })
}

// LeaseTimeToLive implements store.Etcd.
func (g *Guard) LeaseTimeToLive(ctx context.Context, id int64) (*pb.LeaseTimeToLiveResponse, error) {
	return guarded(ctx, g, func(ctx context.Context) (*pb.LeaseTimeToLiveResponse, error) {
		return g.etcd.LeaseTimeToLive(ctx, id)
	})
}
