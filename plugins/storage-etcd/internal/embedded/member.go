package embedded

import (
	"context"
	"errors"
	"expvar"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// walSegmentBytes is preallocated twice over; etcd's own 64 MB would dwarf most data directories.
const walSegmentBytes = 8 << 20

const electionNudge = time.Millisecond

// SetProcessDefaults sets what etcd keeps in package variables. Start calls it.
var SetProcessDefaults = sync.OnceFunc(func() { wal.SegmentSizeBytes = walSegmentBytes })

// starting makes the member that is starting the one whose raft status etcd publishes.
var starting sync.Mutex

// member is one run of etcd, from its start to its stop.
type member struct {
	*embed.Etcd
	kv     pb.KVServer
	leases pb.LeaseServer
	// logFolder is the one that etcd opened.
	logFolder fs.FileInfo
}

// inPlace fails once the member's folder has been removed, or replaced by a copy. etcd would go on
// writing to the files that it has open, and no start would find those.
func (m *member) inPlace() error {
	found, err := os.Stat(m.Server.Cfg.WALDir())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(found, m.logFolder) {
		return fmt.Errorf("%s was removed or replaced while in use", m.Server.Cfg.WALDir())
	}
	return nil
}

func startMember(ctx context.Context, dir string, logger *zap.Logger) (*member, error) {
	SetProcessDefaults()
	starting.Lock()
	defer starting.Unlock()
	var etcd *embed.Etcd
	err := recoverably(dir, func() error {
		started, err := embed.StartEtcd(memberConfig(dir, logger))
		if err != nil {
			return err
		}
		etcd = started
		return Elect(ctx, etcd.Server)
	})
	var logFolder fs.FileInfo
	if err == nil {
		logFolder, err = os.Stat(etcd.Server.Cfg.WALDir())
	}
	if err != nil {
		if etcd != nil {
			etcd.Close()
		}
		return nil, fmt.Errorf("starting the embedded etcd in %s: %w", dir, err)
	}
	return &member{
		Etcd: etcd, kv: v3rpc.NewKVServer(etcd.Server), leases: v3rpc.NewLeaseServer(etcd.Server), logFolder: logFolder,
	}, nil
}

// Elect tells a lone member to stand for election at once, and waits until it is ready. Left alone it
// would wait out an election timeout, and ticks short enough to hide that cost CPU for as long as
// it runs.
func Elect(ctx context.Context, server *etcdserver.EtcdServer) error {
	self := uint64(server.MemberID())
	again := time.NewTicker(electionNudge)
	defer again.Stop()
	stored, _ := schema.ReadConsistentIndex(server.Backend().ReadTx())
	for {
		status := expvar.Get("raft.status").(expvar.Func).Value().(raft.Status)
		// etcd would take new entries for ones that it has applied already, and skip them.
		if own, leads := status.Progress[self]; leads && own.Next <= stored {
			return fmt.Errorf("the end of its log in %s is missing: the database is at entry %d, and the log ends "+
				"before that; %s", server.Cfg.WALDir(), stored, putBack)
		}
		// etcd trims the log just before it tells raft that it has been applied, and raft panics if it is
		// asked to campaign in between.
		if server.Lead() != self && status.Applied >= status.GetCommit() {
			// Should this fail, the election timeout still comes.
			_ = server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &self, To: &self})
		}
		select {
		case <-server.ReadyNotify():
			return nil
		case <-server.StopNotify():
			return errors.New("it stopped")
		case <-ctx.Done():
			return ctx.Err()
		case <-again.C:
		}
	}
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

	// A lone member has no use for ticks. These keep the shortest lease, 1.5 election timeouts, at 2 s.
	config.TickMs, config.ElectionMs = 200, 1000

	// No follower will ever need the raft log, and a short one is quick to replay.
	config.SnapshotCount, config.SnapshotCatchUpEntries = 2000, 16
	// trimLog removes the segments. etcd would exit if it met one that has just gone.
	config.MaxWalFiles, config.MaxSnapFiles = 0, 2

	// A transaction names its key three times, and its guard twice.
	config.MaxRequestBytes = storage.MaxValueBytes + 64<<10

	// Admit takes the place of etcd's quota, whose alarm only an operator with a client port can clear.
	config.QuotaBackendBytes = -1
	return config
}
