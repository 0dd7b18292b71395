package cache

import (
	"cmp"

	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

func errorToWire(err error) string {
	if err == nil {
		return ""
	}
	return wire.Text(cmp.Or(err.Error(), ErrNotHeld.Error()))
}

func rangeFromWire(w *pb.CacheRangeRequest) RangeRequest {
	request := RangeRequest{
		Resource: string(w.GetResource()), Span: wire.ToSpan(w.GetSpan()), Revision: w.GetRevision(),
		Exact: w.GetExact(), Limit: w.GetLimit(), Skim: w.GetSkim(),
	}
	for _, label := range w.GetLabels() {
		request.Labels = append(request.Labels, LabelRequirement{
			Key: string(label.GetKey()), Values: wire.ToStrings(label.GetValues()), Negated: label.GetNegated(),
		})
	}
	for _, field := range w.GetFields() {
		request.Fields = append(request.Fields, FieldRequirement{
			Path: Path{Names: field.GetNames(), Numbers: field.GetNumbers()}, Value: string(field.GetValue()),
		})
	}
	return request
}

func itemsToWire(items []Item) []*pb.CacheItem {
	block, encoded := make([]pb.CacheItem, len(items)), make([]*pb.CacheItem, len(items))
	for i, item := range items {
		w := &block[i]
		w.Key, w.Value, w.Revision, w.Undecided = []byte(item.Key), item.Value, item.Revision, item.Undecided
		w.Fingerprint, encoded[i] = uint64(item.Skimmed), w
	}
	return encoded
}
