package embedded

import (
	"fmt"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
)

func TestAReadIsNeverBehindAnEvent(t *testing.T) {
	const writes, watchers = 300, 32
	ctx := t.Context()
	etcd, err := Start(ctx, Options{Dir: t.TempDir(), QuotaBytes: 1 << 30, Logger: hclog.NewNullLogger()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = etcd.Close() })

	// With many watchers, the first is told long before the write is finished.
	var reading sync.WaitGroup
	for range watchers {
		stream, err := etcd.Watch(ctx, store.Keys{Key: []byte("a"), End: []byte("z")}, 2)
		if err != nil {
			t.Fatal(err)
		}
		reading.Go(func() {
			for seen := 0; seen < writes; {
				update, err := stream.Wait(nil)
				if err != nil {
					t.Error(err)
					return
				}
				for _, event := range update.Events {
					seen++
					read, err := etcd.Range(ctx, &pb.RangeRequest{Key: []byte(event.Key)})
					if err != nil || len(read.Kvs) == 0 {
						t.Errorf("after the event of %s, a read gave %v, %v", event.Key, read, err)
						return
					}
				}
			}
		})
	}
	for i := range writes {
		put := &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: fmt.Append(nil, "key", i)}}
		if _, err := etcd.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{{Request: put}}}); err != nil {
			t.Fatal(err)
		}
	}
	reading.Wait()
}
