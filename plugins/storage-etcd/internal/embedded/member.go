package embedded

import (
	"context"
	"errors"
	"fmt"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

// walSegmentBytes is preallocated twice over; etcd's own 64 MB would dwarf most data directories.
const walSegmentBytes = 8 << 20

// SetProcessDefaults sets what etcd keeps in package variables. Start calls it.
var SetProcessDefaults = sync.OnceFunc(func() { wal.SegmentSizeBytes = walSegmentBytes })

// member is one run of etcd, from its start to its stop.
type member struct {
	*embed.Etcd
	kv     pb.KVServer
	leases pb.LeaseServer
}

func startMember(ctx context.Context, dir string, logger *zap.Logger) (*member, error) {
	SetProcessDefaults()
	etcd, err := embed.StartEtcd(memberConfig(dir, logger))
	if err != nil {
		return nil, fmt.Errorf("starting the embedded etcd in %s: %w", dir, err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return &member{Etcd: etcd, kv: v3rpc.NewKVServer(etcd.Server), leases: v3rpc.NewLeaseServer(etcd.Server)}, nil
	case <-etcd.Server.StopNotify():
		err = errors.New("it stopped")
	case <-ctx.Done():
		err = ctx.Err()
	}
	etcd.Close()
	return nil, fmt.Errorf("waiting for the embedded etcd in %s: %w", dir, err)
}

// get reads one key. It shares etcd's buffer of recent writes, which a range would first copy.
func (m *member) get(ctx context.Context, key []byte, options mvcc.RangeOptions) (*mvcc.RangeResult, error) {
	tx := m.Server.KV().Read(mvcc.SharedBufReadTxMode, traceutil.TODO())
	defer tx.End()
	result, err := tx.Range(ctx, key, nil, options)
	return result, apiError(err)
}

// apiError gives an error from below etcd's API the form that it has above.
func apiError(err error) error {
	switch {
	case errors.Is(err, mvcc.ErrCompacted):
		return rpctypes.ErrGRPCCompacted
	case errors.Is(err, mvcc.ErrFutureRev):
		return rpctypes.ErrGRPCFutureRev
	}
	return err
}

func memberConfig(dir string, logger *zap.Logger) *embed.Config {
	config := embed.NewConfig()
	config.Name = "bulkhead"
	config.Dir = dir
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger)

	// The advertised peer URL is only the member's name in its own records: nothing listens or dials.
	config.ListenPeerUrls, config.ListenClientUrls, config.AdvertiseClientUrls = nil, nil, nil
	config.InitialCluster = config.InitialClusterFromName(config.Name)

	// A lone member waits up to one election timeout before it elects itself.
	config.TickMs, config.ElectionMs = 10, 50

	// No follower will ever need the raft log, and a short one is quick to replay.
	config.SnapshotCount, config.SnapshotCatchUpEntries = 2000, 16
	config.MaxWalFiles, config.MaxSnapFiles = 2, 2

	// Admit takes the place of etcd's quota, whose alarm only an operator with a client port can clear.
	config.QuotaBackendBytes = -1
	return config
}
