package allocator

import (
	"errors"

	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

var reasons = map[pb.AllocatorError_Code]error{
	pb.AllocatorError_CODE_TAKEN:        ErrTaken,
	pb.AllocatorError_CODE_OUT_OF_RANGE: ErrOutOfRange,
	pb.AllocatorError_CODE_FULL:         ErrFull,
}

func errorToWire(err error) *pb.AllocatorError {
	encoded := &pb.AllocatorError{Message: wire.Text(err.Error())}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		for code, reason := range reasons {
			if errors.Is(refusal.Reason, reason) {
				encoded.Code, encoded.Index = code, int32(refusal.Index)
			}
		}
	}
	return encoded
}
