package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-semver/semver"
	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/etcdlog"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/ledger"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
)

// oldestVersion is the first whose progress marks never overtake events, and whose compaction never
// hides a deletion from a watch that lags.
var oldestVersion = semver.Version{Major: 3, Minor: 5, Patch: 18}

// A member that has gone silent gets its share of the calls until a ping fails. gRPC pings no
// more often than this.
const pingAfter, pingTimeout = 10 * time.Second, 5 * time.Second

// Connect returns once the cluster has answered a read, or fails within the dial timeout.
func Connect(ctx context.Context, settings config.Config, logger hclog.Logger) (*Etcd, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(settings.DialTimeout))
	defer cancel()
	var lastFailure failure
	lastFailure.Store(new(error))
	etcd, err := dial(settings, logger, &lastFailure)
	if err == nil {
		if err = etcd.check(ctx, settings); err == nil {
			return etcd, nil
		}
		_ = etcd.Close() // err says more
	}
	return nil, fmt.Errorf("etcd at %s %s", strings.Join(settings.Endpoints, ", "),
		explain(ctx, err, *lastFailure.Load(), settings))
}

func dial(settings config.Config, logger hclog.Logger, lastFailure *failure) (*Etcd, error) {
	tlsConfig, err := settings.ReadTLS()
	if err != nil {
		return nil, err
	}
	password, err := settings.ReadPassword()
	if err != nil {
		return nil, err
	}
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 50*time.Millisecond, time.Second
	client, err := clientv3.New(clientv3.Config{
		Endpoints: settings.Endpoints, TLS: tlsConfig, Username: settings.Username, Password: password,
		DialTimeout: time.Duration(settings.DialTimeout), DialKeepAliveTime: pingAfter,
		DialKeepAliveTimeout: pingTimeout,
		// This is the number of tries. With more, the client would repeat a transaction that the
		// server answered with a context's error, though it may have been applied.
		MaxUnaryRetries: 1,
		Logger:          etcdlog.New(logger),
		DialOptions: []grpc.DialOption{
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff: reconnect, MinConnectTimeout: time.Duration(settings.DialTimeout),
			}),
			grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			grpc.WithChainUnaryInterceptor(lastFailure.record),
		},
	})
	if err != nil {
		return nil, err
	}
	conn := client.ActiveConnection()
	e := &Etcd{
		client: client, kv: pb.NewKVClient(conn), leases: pb.NewLeaseClient(conn), watches: pb.NewWatchClient(conn),
		maintenance: pb.NewMaintenanceClient(conn), logger: logger, connections: newConnections(),
	}
	e.ledger = ledger.New(e.fits, e.measure)
	return e, nil
}

func (e *Etcd) check(ctx context.Context, settings config.Config) error {
	read, err := e.Range(ctx, &pb.RangeRequest{Key: []byte(store.CompactionKey), CountOnly: true})
	if err != nil {
		return err
	}
	e.clusterID.Store(read.GetHeader().GetClusterId())
	// A server that took its turns at compaction but could not compact would also keep others from
	// it. No revision is this high, so the request changes nothing.
	e.mayCompact = !store.Is(e.Compact(ctx, math.MaxInt64), rpctypes.ErrGRPCPermissionDenied)
	if settings.CompactionInterval > 0 && !e.mayCompact {
		return errors.New("the user may not compact; grant it the root role, " +
			"or set compactionInterval to 0 and start etcd with --auto-compaction-retention")
	}
	// Only root may ask some versions of etcd, so no answer is no objection.
	answer, _ := e.maintenance.Status(ctx, &pb.StatusRequest{})
	e.status.Store(answer)
	if version, err := semver.NewVersion(answer.GetVersion()); err == nil && version.LessThan(oldestVersion) {
		return fmt.Errorf("its version is %s, whose watches can skip events; upgrade it to %s or later",
			version, oldestVersion)
	}
	return nil
}

func explain(ctx context.Context, err, lastFailure error, settings config.Config) string {
	switch {
	case store.Is(err, rpctypes.ErrGRPCAuthFailed):
		return fmt.Sprintf("refused the password of user %q: check username and password", settings.Username)
	case store.Is(err, rpctypes.ErrGRPCUserEmpty, rpctypes.ErrGRPCPermissionDenied) && settings.Username == "":
		return "requires a user with access: set username and passwordFile, or use a client certificate that names one"
	case store.Is(err, rpctypes.ErrGRPCPermissionDenied):
		return fmt.Sprintf("denied access: grant the user's role readwrite on the key %s and on the storage prefix",
			store.CompactionKey)
	case ctx.Err() != nil, errors.Is(err, context.DeadlineExceeded), status.Code(err) == codes.DeadlineExceeded:
		return fmt.Sprintf("did not answer within %s (%s): check that it is running, "+
			"and the endpoints and tls settings",
			settings.DialTimeout, rpctypes.ErrorDesc(cmp.Or(lastFailure, err)))
	}
	return "can't be used: " + rpctypes.ErrorDesc(err)
}

// failure keeps the last error of a call. It names the cause, such as a refused connection or an
// unknown certificate, which etcd's client reduces to "deadline exceeded".
type failure struct{ atomic.Pointer[error] }

func (f *failure) record(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker,
	options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if err != nil {
		f.Store(&err)
	}
	return err
}
