package cache

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func errorToWire(err error) string {
	if err == nil {
		return ""
	}
	return wire.Text(cmp.Or(err.Error(), ErrNotHeld.Error()))
}

// refusal is any error of the plugin's: whatever went wrong there, the caller must ask storage.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return ErrNotHeld }

func errorFromWire(text string) error {
	if text == "" {
		return nil
	}
	return refusal(text)
}

func transportError(err error) error {
	if errors.Is(err, link.ErrUnreachable) {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

func rangeToWire(r RangeRequest) *pb.CacheRangeRequest {
	encoded := &pb.CacheRangeRequest{
		Resource: []byte(r.Resource), Span: wire.FromSpan(r.Span),
		Revision: r.Revision, Exact: r.Exact, Limit: r.Limit, OmitValues: r.OmitValues,
	}
	for _, label := range r.Labels {
		encoded.Labels = append(encoded.Labels, &pb.CacheLabelRequirement{
			Key: []byte(label.Key), Values: wire.FromStrings(label.Values), Negated: label.Negated,
		})
	}
	for _, field := range r.Fields {
		encoded.Fields = append(encoded.Fields, &pb.CacheFieldRequirement{
			Names: field.Path.Names, Numbers: field.Path.Numbers, Value: []byte(field.Value),
		})
	}
	return encoded
}

func rangeFromWire(w *pb.CacheRangeRequest) RangeRequest {
	request := RangeRequest{
		Resource: string(w.GetResource()), Span: wire.ToSpan(w.GetSpan()), Revision: w.GetRevision(),
		Exact: w.GetExact(), Limit: w.GetLimit(), OmitValues: w.GetOmitValues(),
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
		w.Fingerprint, encoded[i] = uint64(item.Fingerprint), w
	}
	return encoded
}

func itemsFromWire(encoded []*pb.CacheItem) []Item {
	items := make([]Item, len(encoded))
	for i, w := range encoded {
		items[i] = Item{
			Item:      storage.Item{Key: string(w.GetKey()), Value: w.GetValue(), Revision: w.GetRevision()},
			Undecided: w.GetUndecided(), Fingerprint: Fingerprint(w.GetFingerprint()),
		}
	}
	return items
}
