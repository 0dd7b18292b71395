// Package store implements the storage contract on etcd. Keys, values and revisions are etcd's own.
package store

import (
	"context"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// CompactionKey is where API servers that share an etcd agree on compaction. It is also the key
// that is read when only the revision is wanted.
const CompactionKey = "compact_rev_key"

// Store is a storage.Store. It relies on storage.Serve to refuse invalid requests.
type Store struct {
	etcd   Etcd
	now    func() time.Time
	leases *leases
	// seen is some revision that etcd has reached.
	seen atomic.Int64
}

// New returns a store on etcd.
func New(etcd Etcd, now func() time.Time) *Store {
	return &Store{etcd: etcd, now: now, leases: newLeases(etcd.LeaseGrant, now)}
}

// Get implements storage.Store.
func (s *Store) Get(ctx context.Context, key string) (storage.Item, int64, error) {
	response, err := s.read(ctx, &pb.RangeRequest{Key: []byte(key)})
	if err != nil {
		return storage.Item{}, 0, err
	}
	return item(key, response), response.Header.Revision, nil
}

// Revision implements storage.Store.
func (s *Store) Revision(ctx context.Context) (int64, error) {
	response, err := s.read(ctx, &pb.RangeRequest{Key: []byte(CompactionKey), CountOnly: true})
	return response.GetHeader().GetRevision(), err
}

// Compact implements storage.Store.
func (s *Store) Compact(ctx context.Context, revision int64) error {
	err := s.etcd.Compact(ctx, revision)
	if Is(err, rpctypes.ErrGRPCCompacted) {
		return nil
	}
	return translate(ctx, err)
}

// RaiseRevision implements storage.Store.
func (s *Store) RaiseRevision(ctx context.Context, revision int64) error {
	if err := s.etcd.RaiseRevision(ctx, revision); err != nil {
		return translate(ctx, err)
	}
	return s.Compact(ctx, revision)
}

// Usage implements storage.Space.
func (s *Store) Usage(ctx context.Context) (storage.Usage, error) {
	usage, err := s.etcd.Usage(ctx)
	return usage, translate(ctx, err)
}

// Shrink implements storage.Space.
func (s *Store) Shrink(ctx context.Context) error { return translate(ctx, s.etcd.Shrink(ctx)) }

func (s *Store) read(ctx context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	response, err := s.etcd.Range(ctx, request)
	if err != nil {
		return nil, translate(ctx, err)
	}
	s.seen.Store(response.Header.Revision)
	return response, nil
}

// only returns the result of reading one key, or nil if it is absent.
func only(response *pb.RangeResponse) *mvccpb.KeyValue {
	if len(response.GetKvs()) == 0 {
		return nil
	}
	return response.Kvs[0]
}

func item(key string, response *pb.RangeResponse) storage.Item {
	kv := only(response)
	return storage.Item{Key: key, Value: kv.GetValue(), Revision: kv.GetModRevision()}
}

// keysOf converts a span. etcd has no empty key, and reads an end of one zero byte as no bound.
// It refuses to watch an empty span, so one key stands in for that, and the caller drops what it finds.
func keysOf(span storage.Span) (keys Keys, empty bool) {
	start := max(span.Start, "\x00")
	switch {
	case span.End == "":
		return Keys{Key: []byte(start), End: []byte{0}}, false
	case start >= span.End:
		return Keys{Key: []byte(CompactionKey)}, true
	}
	return Keys{Key: []byte(start), End: []byte(span.End)}, false
}
