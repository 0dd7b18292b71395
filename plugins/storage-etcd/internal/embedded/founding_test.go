package embedded

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/pkg/v3/pbutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

var errKilled = errors.New("killed")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func started(t *testing.T, dir string) *Etcd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	etcd, err := Start(ctx, Options{Dir: dir, Logger: hclog.NewNullLogger()})
	must(t, err)
	t.Cleanup(func() { must(t, etcd.Close()) })
	return etcd
}

func TestAFirstStartThatWasCutOffIsMadeAgainAndThenKept(t *testing.T) {
	SetProcessDefaults()
	dir, key := t.TempDir(), []byte("key")
	for range 2 {
		err := recoverably(dir, func() error {
			log, err := wal.Create(zap.NewNop(), datadir.ToWALDir(dir), pbutil.MustMarshalMessage(&pb.Metadata{
				NodeID: new(uint64(1)), ClusterID: new(uint64(1)),
			}))
			must(t, err)
			must(t, log.Close())
			return errKilled
		})
		if !errors.Is(err, errKilled) {
			t.Fatal(err)
		}
	}
	etcd := started(t, dir)
	_, err := etcd.Txn(t.Context(), &pb.TxnRequest{
		Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key}}}},
	})
	must(t, errors.Join(err, etcd.Close()))

	if err := recoverably(dir, func() error { return errKilled }); !errors.Is(err, errKilled) {
		t.Fatal(err)
	}
	if got, err := started(t, dir).Range(t.Context(), &pb.RangeRequest{Key: key}); got.GetCount() != 1 {
		t.Errorf("after a later start was cut off, got %v, %v; want the key", got, err)
	}
}

func TestNothingButADeadFirstStartIsCleared(t *testing.T) {
	write := func(path string) {
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, nil, 0o600))
	}
	for _, name := range []string{"member/snap/db", "member/wal/0.wal"} {
		dir := t.TempDir()
		write(filepath.Join(dir, name))
		for range 2 {
			err := recoverably(dir, func() error { return errKilled })
			if err == nil || absent(filepath.Join(dir, name)) {
				t.Errorf("%s alone was not kept: %v", name, err)
			}
		}
	}

	dir := t.TempDir()
	must(t, recoverably(dir, func() error {
		write(datadir.ToBackendFileName(dir))
		write(filepath.Join(datadir.ToWALDir(dir), "0.wal"))
		if err := recoverably(dir, func() error { return nil }); err == nil || absent(datadir.ToBackendFileName(dir)) {
			t.Errorf("a first start under way was not left alone: %v", err)
		}
		return nil
	}))
}
