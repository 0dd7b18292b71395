package cache

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func errorToWire(err error) string {
	if err == nil {
		return ""
	}
	return pluginruntime.Text(cmp.Or(err.Error(), ErrNotHeld.Error()))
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

func spanToWire(span storage.Span) *pb.StorageSpan {
	return &pb.StorageSpan{Start: []byte(span.Start), End: []byte(span.End)}
}

func spanFromWire(span *pb.StorageSpan) storage.Span {
	return storage.Span{Start: string(span.GetStart()), End: string(span.GetEnd())}
}

func rangeToWire(r RangeRequest) *pb.CacheRangeRequest {
	wire := &pb.CacheRangeRequest{Resource: []byte(r.Resource), Span: spanToWire(r.Span), Revision: r.Revision, Exact: r.Exact, Limit: r.Limit, OmitValues: r.OmitValues}
	for _, label := range r.Labels {
		requirement := &pb.CacheLabelRequirement{Key: []byte(label.Key), Negated: label.Negated}
		for _, value := range label.Values {
			requirement.Values = append(requirement.Values, []byte(value))
		}
		wire.Labels = append(wire.Labels, requirement)
	}
	for _, field := range r.Fields {
		wire.Fields = append(wire.Fields, &pb.CacheFieldRequirement{Names: field.Path.Names, Numbers: field.Path.Numbers, Value: []byte(field.Value)})
	}
	return wire
}

func rangeFromWire(w *pb.CacheRangeRequest) RangeRequest {
	request := RangeRequest{Resource: string(w.GetResource()), Span: spanFromWire(w.GetSpan()), Revision: w.GetRevision(), Exact: w.GetExact(), Limit: w.GetLimit(), OmitValues: w.GetOmitValues()}
	for _, label := range w.GetLabels() {
		requirement := LabelRequirement{Key: string(label.GetKey()), Negated: label.GetNegated()}
		for _, value := range label.GetValues() {
			requirement.Values = append(requirement.Values, string(value))
		}
		request.Labels = append(request.Labels, requirement)
	}
	for _, field := range w.GetFields() {
		request.Fields = append(request.Fields, FieldRequirement{Path: Path{Names: field.GetNames(), Numbers: field.GetNumbers()}, Value: string(field.GetValue())})
	}
	return request
}

func itemsToWire(items []Item) []*pb.CacheItem {
	block, wire := make([]pb.CacheItem, len(items)), make([]*pb.CacheItem, len(items))
	for i, item := range items {
		w := &block[i]
		w.Key, w.Value, w.Revision, w.Undecided = []byte(item.Key), item.Value, item.Revision, item.Undecided
		w.Fingerprint, wire[i] = uint64(item.Fingerprint), w
	}
	return wire
}

func itemsFromWire(wire []*pb.CacheItem) []Item {
	items := make([]Item, len(wire))
	for i, w := range wire {
		items[i] = Item{
			Item:      storage.Item{Key: string(w.GetKey()), Value: w.GetValue(), Revision: w.GetRevision()},
			Undecided: w.GetUndecided(), Fingerprint: Fingerprint(w.GetFingerprint()),
		}
	}
	return items
}
