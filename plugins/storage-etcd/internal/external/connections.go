package external

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
)

// maxKnownConnections bounds the memory of connections. Forgetting one that is open costs a check.
const maxKnownConnections = 256

var errUnchecked = status.Error(codes.Unknown, "the connection is new, and what it leads to has not been checked")

// connections notices each new connection before a call is sent on it. It poses as a call's
// credentials, since nothing else runs after gRPC has chosen the connection and can still stop the call.
type connections struct {
	check grpc.CallOption
	epoch atomic.Int64

	mu sync.Mutex
	// known is keyed by pointer, so a port that is used again makes another entry.
	known map[net.Addr]bool
}

func newConnections() *connections {
	c := &connections{known: map[net.Addr]bool{}}
	c.check = grpc.PerRPCCredentials(c)
	return c
}

func (c *connections) RequireTransportSecurity() bool { return false }

func (c *connections) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	chosen, found := peer.FromContext(ctx)
	if !found {
		return nil, status.Error(codes.Internal, "gRPC did not say which connection it has chosen")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.known[chosen.LocalAddr] {
		if len(c.known) >= maxKnownConnections {
			clear(c.known)
		}
		c.known[chosen.LocalAddr] = true
		c.epoch.Add(1)
	}
	if checked, wanted := ctx.Value(epochKey{}).(int64); wanted && checked != c.epoch.Load() {
		return nil, errUnchecked
	}
	return nil, nil
}

type epochKey struct{}

// Epoch implements history.Network.
func (e *Etcd) Epoch() int64 { return e.connections.epoch.Load() }

// During implements history.Network.
func (e *Etcd) During(ctx context.Context, epoch int64) context.Context {
	return context.WithValue(ctx, epochKey{}, epoch)
}

// ClusterID is that of the cluster whose answers are accepted.
func (e *Etcd) ClusterID() uint64 { return e.clusterID.Load() }

// checkCluster refuses an answer from another cluster than the last came from. etcd's client does not look.
func (e *Etcd) checkCluster(header *pb.ResponseHeader) error {
	id, known := header.GetClusterId(), e.clusterID.Load()
	if known == 0 || id == known {
		return nil
	}
	e.disputed.Store(true)
	e.connections.epoch.Add(1)
	return mixedClusters(id, known)
}

func mixedClusters(one, other uint64) error {
	return fmt.Errorf("endpoints lead to both etcd cluster %x and cluster %x: correct endpoints", one, other)
}

// Agree implements history.Network. A cluster that is restored from a snapshot may have a new ID.
func (e *Etcd) Agree(ctx context.Context) error {
	if !e.disputed.Load() {
		return nil
	}
	var agreed uint64
	// The calls go to the members in turn.
	for range 2 * len(e.client.Endpoints()) {
		response, err := e.rangeOfAnyCluster(ctx, &pb.RangeRequest{Key: []byte(store.CompactionKey), CountOnly: true})
		if err != nil {
			return err
		}
		id := response.Header.GetClusterId()
		if agreed != 0 && id != agreed {
			return mixedClusters(id, agreed)
		}
		agreed = id
	}
	e.clusterID.Store(agreed)
	e.disputed.Store(false)
	return nil
}
