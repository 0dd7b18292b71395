package allocator

import (
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// A message that can't be encoded ends the stream that all calls share.
func TestStrayBytesCanBeSent(t *testing.T) {
	answer := &pb.AllocatorAnswer{
		Error: errorToWire(errors.New("\xff")), Values: wire.FromValues([]Value{{Range: "\xff", Text: "\xff"}}),
	}
	if _, err := proto.Marshal(answer); err != nil {
		t.Error(err)
	}
}
