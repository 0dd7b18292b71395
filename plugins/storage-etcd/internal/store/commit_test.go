package store_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/embedded"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func startEtcd(t *testing.T) store.Etcd {
	etcd, err := embedded.Start(t.Context(), embedded.Options{
		Dir: t.TempDir(), QuotaBytes: 1 << 30, Logger: hclog.NewNullLogger(),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = etcd.Close() })
	return etcd
}

// failing answers every transaction with an error, after doing something in its place.
type failing struct {
	store.Etcd
	instead func(*pb.TxnRequest)
	err     error
}

func (f failing) Txn(_ context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	f.instead(request)
	return nil, f.err
}

func TestOnlyAWriteThatSurelyFailedIsSaidTo(t *testing.T) {
	etcd := startEtcd(t)
	other := store.New(etcd, time.Now)
	nothing := func(*pb.TxnRequest) {}
	apply := func(request *pb.TxnRequest) { _, _ = etcd.Txn(t.Context(), request) }
	applyThenDelete := func(request *pb.TxnRequest) {
		response, _ := etcd.Txn(t.Context(), request)
		_, _ = other.Commit(t.Context(), storage.Write{
			Key: string(request.Compare[0].Key), IfRevision: response.Header.Revision, Delete: true,
		})
	}
	writeElsewhere := func(*pb.TxnRequest) {
		_, _ = other.Commit(t.Context(), storage.Write{Key: "one"})
		_, _ = other.Commit(t.Context(), storage.Write{Key: "two"})
	}
	for name, c := range map[string]struct {
		instead   func(*pb.TxnRequest)
		err, want error
	}{
		"no space":                      {nothing, rpctypes.ErrGRPCNoSpace, storage.ErrFull},
		"no space, among other writes":  {writeElsewhere, rpctypes.ErrGRPCNoSpace, storage.ErrFull},
		"no space, yet applied":         {apply, rpctypes.ErrGRPCNoSpace, storage.ErrOutcomeUnknown},
		"no space, applied and deleted": {applyThenDelete, rpctypes.ErrGRPCNoSpace, storage.ErrOutcomeUnknown},
		"timeout":                       {nothing, rpctypes.ErrGRPCTimeout, storage.ErrOutcomeUnknown},
		"leader failed":                 {nothing, rpctypes.ErrGRPCTimeoutDueToLeaderFail, storage.ErrOutcomeUnknown},
		"stopped":                       {nothing, rpctypes.ErrGRPCStopped, storage.ErrOutcomeUnknown},
		"cancelled":                     {nothing, context.Canceled, storage.ErrOutcomeUnknown},
		"connection lost":               {nothing, status.Error(codes.Unavailable, "EOF"), storage.ErrOutcomeUnknown},
		"no leader":                     {nothing, rpctypes.ErrGRPCNoLeader, storage.ErrUnavailable},
		"overloaded":                    {nothing, rpctypes.ErrTooManyRequests, storage.ErrUnavailable},
		"too large":                     {nothing, rpctypes.ErrGRPCRequestTooLarge, storage.ErrTooLarge},
	} {
		tries := 0
		tested := store.New(failing{
			etcd, func(request *pb.TxnRequest) { tries++; c.instead(request) }, c.err,
		}, time.Now)
		if _, err := tested.Revision(t.Context()); err != nil {
			t.Fatal(err)
		}
		wantTries := 1
		if errors.Is(c.want, storage.ErrTooLarge) {
			wantTries = 2 // The first never reached etcd's log, and the second is smaller.
		}
		if _, err := tested.Commit(t.Context(), storage.Write{Key: name}); !errors.Is(err, c.want) || tries != wantTries {
			t.Errorf("%s: got %v after %d tries, want %v after %d", name, err, tries, c.want, wantTries)
		}
	}
}

func TestLeaseIsSharedOnlyWhileTheWholeTTLIsLeft(t *testing.T) {
	etcd, now := startEtcd(t), time.Now()
	tested := store.New(etcd, func() time.Time { return now })
	leaseOf := func(key string, after time.Duration) int64 {
		now = now.Add(after)
		if _, err := tested.Commit(t.Context(), storage.Write{Key: key, TTL: time.Hour}); err != nil {
			t.Fatal(err)
		}
		response, err := etcd.Range(t.Context(), &pb.RangeRequest{Key: []byte(key)})
		if err != nil {
			t.Fatal(err)
		}
		return response.Kvs[0].Lease
	}
	first, soon, late := leaseOf("a", 0), leaseOf("b", 50*time.Second), leaseOf("c", 9*time.Second)
	if first != soon || soon == late {
		t.Fatalf("writes at 0 s, 50 s and 59 s got the leases %d, %d and %d", first, soon, late)
	}
}

// tight has room for a write, but not for the read beside it.
type tight struct{ store.Etcd }

func (e tight) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	if len(request.Failure) > 0 {
		return nil, rpctypes.ErrGRPCRequestTooLarge
	}
	return e.Etcd.Txn(ctx, request)
}

func TestAWriteThatIsJustTooLargeGoesWithoutItsRead(t *testing.T) {
	s, write := store.New(tight{startEtcd(t)}, time.Now), storage.Write{Key: "k", Value: []byte("v")}
	first, err := s.Commit(t.Context(), write)
	if err != nil || !first.Committed {
		t.Fatalf("the first write gave %+v, %v", first, err)
	}
	second, err := s.Commit(t.Context(), write)
	if err != nil || second.Committed || second.Current.Revision != first.Revision || string(second.Current.Value) != "v" {
		t.Errorf("the same write again gave %+v, %v", second, err)
	}
}
