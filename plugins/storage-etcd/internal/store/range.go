package store

import (
	"cmp"
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// etcd limits a read by keys, not bytes, so each page is sized by the values of the one before.
const (
	firstPageKeys = 128
	maxPageKeys   = 2048
	pageBytes     = 2 << 20
)

// Range implements storage.Store. Only its first read counts the span's keys.
func (s *Store) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	span, empty := keysOf(request.Span)
	first, err := s.read(ctx, &pb.RangeRequest{
		Key: span.Key, RangeEnd: span.End, Revision: request.Revision,
		Limit: min(cmp.Or(request.Limit, firstPageKeys), firstPageKeys),
	})
	if err != nil {
		return err
	}
	revision := cmp.Or(request.Revision, first.Header.Revision)
	if empty {
		return yield(storage.Page{Revision: revision})
	}
	wanted := min(cmp.Or(request.Limit, first.Count), first.Count)

	var scan Scanner
	for kvs, read := first.Kvs, int64(0); ; {
		items, bytes := items(kvs)
		page := storage.Page{Revision: revision, Items: items}
		read += int64(len(kvs))
		if read >= wanted {
			page.Remaining = first.Count - read
			return yield(page)
		}
		if len(kvs) == 0 {
			return errors.New("etcd returned fewer keys than it counted")
		}
		if err := yield(page); err != nil {
			return err
		}
		if scan == nil {
			scan = s.etcd.Scan(span.After(kvs[len(kvs)-1].Key), revision, first.Count-read)
		}
		fitting := max(pageBytes*int64(len(kvs))/bytes, 1)
		if kvs, err = scan(ctx, min(fitting, maxPageKeys, wanted-read)); err != nil {
			return translate(ctx, err)
		}
	}
}

func items(kvs []*mvccpb.KeyValue) (items []storage.Item, bytes int64) {
	items = make([]storage.Item, len(kvs))
	for i, kv := range kvs {
		items[i] = storage.Item{Key: string(kv.Key), Value: kv.Value, Revision: kv.ModRevision}
		bytes += int64(len(kv.Key) + len(kv.Value))
	}
	return items, bytes
}
