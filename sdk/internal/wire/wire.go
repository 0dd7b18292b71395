// Package wire converts the values that both ends of a socket send, or that several contracts share.
//
// The contracts' packages import this one, so it knows their types by shape alone.
package wire

import (
	"strings"

	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

type (
	// span is storage.Span.
	span = struct{ Start, End string }
	// value is allocator.Value.
	value = struct{ Range, Text string }
	// api is delegate.API.
	api = struct {
		Group, Version                 string
		GroupPriority, VersionPriority int32
	}
)

const (
	// ValueBytes is roughly the size of an allocator's value on the wire.
	ValueBytes = 48
	// ChunkBytes is the most that a message of a delegate's tunnel carries.
	ChunkBytes = 32 << 10
)

// Text makes text fit for a string field. gRPC ends a stream, with all the calls on it, rather than
// send invalid UTF-8.
func Text(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Error is a plugin's error as a client sees it: the text that it sent, and the kind that errors.Is finds.
type Error struct {
	Text string
	Kind error
}

func (e *Error) Error() string { return e.Text }
func (e *Error) Unwrap() error { return e.Kind }

// Each converts a list. An empty one gives nil.
func Each[From, To any](values []From, convert func(From) To) []To {
	if len(values) == 0 {
		return nil
	}
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

// FromStrings keeps every byte, which a string field would not.
func FromStrings(texts []string) [][]byte {
	return Each(texts, func(text string) []byte { return []byte(text) })
}

// ToStrings undoes FromStrings.
func ToStrings(data [][]byte) []string {
	return Each(data, func(data []byte) string { return string(data) })
}

// FromSpan encodes a storage.Span.
func FromSpan(s span) *pb.StorageSpan {
	return &pb.StorageSpan{Start: []byte(s.Start), End: []byte(s.End)}
}

// ToSpan decodes a storage.Span.
func ToSpan(s *pb.StorageSpan) struct{ Start, End string } {
	return span{Start: string(s.GetStart()), End: string(s.GetEnd())}
}

// FromValues encodes allocator.Values.
func FromValues[V ~value](values []V) []*pb.AllocatorValue {
	return Each(values, func(v V) *pb.AllocatorValue {
		return &pb.AllocatorValue{Range: Text(value(v).Range), Text: Text(value(v).Text)}
	})
}

// ToValues decodes allocator.Values.
func ToValues[V ~value](values []*pb.AllocatorValue) []V {
	return Each(values, func(v *pb.AllocatorValue) V { return V{Range: v.GetRange(), Text: v.GetText()} })
}

// FromAPI encodes a delegate.API.
func FromAPI[A ~api](from A) *pb.DelegateAPI {
	a := api(from)
	return &pb.DelegateAPI{
		Group: a.Group, Version: a.Version, GroupPriority: a.GroupPriority, VersionPriority: a.VersionPriority,
	}
}

// ToAPI decodes a delegate.API.
func ToAPI[A ~api](a *pb.DelegateAPI) A {
	return A{
		Group: a.GetGroup(), Version: a.GetVersion(),
		GroupPriority: a.GetGroupPriority(), VersionPriority: a.GetVersionPriority(),
	}
}
