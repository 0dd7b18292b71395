// Package external reaches an etcd cluster over the network. etcd's client supplies the connection,
// balancing and tokens. The calls are made here, since it matters which are repeated and queued.
package external

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/ledger"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	minRetryPause = 5 * time.Millisecond
	maxRetryPause = 250 * time.Millisecond
	// maxTokenTries stops a user whom etcd will never accept from retrying until the deadline.
	maxTokenTries = 3

	// A scan lists so many keys ahead, once more than so many pages are left.
	keysAhead        = 16384
	maxCountingPages = 4
)

// Etcd is a store.Etcd across the network.
type Etcd struct {
	client      *clientv3.Client
	kv          pb.KVClient
	leases      pb.LeaseClient
	watches     pb.WatchClient
	maintenance pb.MaintenanceClient
	logger      hclog.Logger

	connections *connections
	clusterID   atomic.Uint64
	// disputed is set from an answer of another cluster until the endpoints agree again.
	disputed atomic.Bool

	mayCompact bool
	ledger     *ledger.Ledger
	// status is the last that any member gave, or nil.
	status           atomic.Pointer[pb.StatusResponse]
	defragmenting    sync.Mutex
	deniedDefragment atomic.Bool
}

// Close ends the connection.
func (e *Etcd) Close() error { return e.client.Close() }

// retrying repeats a call, within ctx, while it fails in a way that again accepts. A member that has
// lost its leader is asked to refuse it, so that the next try can go to another.
func retrying[T any](ctx context.Context, again func(error) bool, call func(context.Context) (T, error)) (T, error) {
	ctx = clientv3.WithRequireLeader(ctx)
	tokenTries := 0
	backoff := retry.Backoff{First: minRetryPause, Max: maxRetryPause}
	for {
		result, err := call(ctx)
		// etcd's client has fetched a new token by the time it returns one of these.
		if store.Is(err, rpctypes.ErrGRPCInvalidAuthToken, rpctypes.ErrGRPCAuthOldRevision, rpctypes.ErrGRPCUserEmpty) {
			tokenTries++
			if tokenTries < maxTokenTries {
				continue
			}
		}
		if err == nil || !again(err) {
			return result, err
		}
		if !backoff.Wait(ctx) {
			return result, err
		}
	}
}

// turnedAway reports a passing refusal that came before the request could reach the raft log.
func turnedAway(err error) bool {
	return store.Is(err, rpctypes.ErrGRPCNoLeader, rpctypes.ErrGRPCRequestTooManyRequests,
		rpctypes.ErrGRPCNotSupportedForLearner)
}

func passing(err error) bool { return turnedAway(err) || status.Code(err) == codes.Unavailable }

// Range implements store.Etcd.
func (e *Etcd) Range(ctx context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	response, err := e.rangeOfAnyCluster(ctx, request)
	if err != nil {
		return nil, err
	}
	return response, e.checkCluster(response.Header)
}

func (e *Etcd) rangeOfAnyCluster(ctx context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	return retrying(ctx, passing, func(ctx context.Context) (*pb.RangeResponse, error) {
		return e.kv.Range(ctx, request, e.connections.check)
	})
}

// Scan implements store.Etcd. In a long span it lists keys far ahead, and ends each page's span at
// its last key, which leaves etcd nothing to count.
func (e *Etcd) Scan(span store.Keys, revision, count int64) store.Scanner {
	var ahead []*mvccpb.KeyValue
	return func(ctx context.Context, limit int64) ([]*mvccpb.KeyValue, error) {
		if len(ahead) == 0 && count > maxCountingPages*limit && limit > 0 {
			keys, err := e.Range(ctx, &pb.RangeRequest{
				Key: span.Key, RangeEnd: span.End, Revision: revision, Limit: keysAhead, KeysOnly: true,
			})
			if err != nil {
				return nil, err
			}
			ahead = keys.Kvs
		}
		end := span.End
		if covered := min(int(limit), len(ahead)); covered > 0 {
			end, ahead = span.After(ahead[covered-1].Key).Key, ahead[covered:]
		}
		page, err := e.Range(ctx, &pb.RangeRequest{Key: span.Key, RangeEnd: end, Revision: revision, Limit: limit})
		if err != nil || len(page.Kvs) == 0 {
			return nil, err
		}
		span, count = span.After(page.Kvs[len(page.Kvs)-1].Key), count-int64(len(page.Kvs))
		return page.Kvs, nil
	}
}

// Txn implements store.Etcd.
func (e *Etcd) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	return retrying(ctx, turnedAway, func(ctx context.Context) (*pb.TxnResponse, error) {
		var member peer.Peer // gRPC fills it in once it has a connection to send on
		response, err := e.kv.Txn(ctx, request, grpc.Peer(&member), e.connections.check)
		if err != nil && member.Addr == nil {
			return nil, fmt.Errorf("%w: %s", store.ErrNotSent, rpctypes.ErrorDesc(err))
		}
		if err != nil {
			return nil, err
		}
		return response, e.checkCluster(response.Header)
	})
}

// RaiseRevision implements store.Etcd.
func (e *Etcd) RaiseRevision(context.Context, int64) error {
	return fmt.Errorf("%w: an external etcd's revision can only be raised offline, "+
		"with `etcdutl snapshot restore --bump-revision N --mark-compacted`",
		storage.ErrUnsupported)
}

// LeaseGrant implements store.Etcd. A lease granted twice does no harm: the unused one expires.
func (e *Etcd) LeaseGrant(ctx context.Context, seconds int64) (int64, error) {
	response, err := retrying(ctx, passing, func(ctx context.Context) (*pb.LeaseGrantResponse, error) {
		return e.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: seconds}, e.connections.check)
	})
	return response.GetID(), err
}

// LeaseTimeToLive implements store.Etcd.
func (e *Etcd) LeaseTimeToLive(ctx context.Context, id int64) (*pb.LeaseTimeToLiveResponse, error) {
	return retrying(ctx, passing, func(ctx context.Context) (*pb.LeaseTimeToLiveResponse, error) {
		return e.leases.LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: id}, e.connections.check)
	})
}
