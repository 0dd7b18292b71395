package allocator

import (
	"errors"

	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// valueBytes is roughly the size of a Value on the wire.
const valueBytes = 48

var reasons = map[pb.AllocatorError_Code]error{
	pb.AllocatorError_CODE_TAKEN:        ErrTaken,
	pb.AllocatorError_CODE_OUT_OF_RANGE: ErrOutOfRange,
	pb.AllocatorError_CODE_FULL:         ErrFull,
}

func errorToWire(err error) *pb.AllocatorError {
	wire := &pb.AllocatorError{Message: pluginruntime.Text(err.Error())}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		for code, reason := range reasons {
			if errors.Is(refusal.Reason, reason) {
				wire.Code, wire.Index = code, int32(refusal.Index)
			}
		}
	}
	return wire
}

// errorFromWire passes on a Refusal only if it names one of the values asked for.
func errorFromWire(wire *pb.AllocatorError, asked int) error {
	if wire == nil {
		return nil
	}
	if reason, index := reasons[wire.GetCode()], int(wire.GetIndex()); reason != nil && index >= 0 && index < asked {
		return &Refusal{Index: index, Reason: reason}
	}
	return errors.New(wire.GetMessage())
}

func valuesToWire(values []Value) []*pb.AllocatorValue {
	wire := make([]*pb.AllocatorValue, len(values))
	for i, value := range values {
		wire[i] = &pb.AllocatorValue{Range: pluginruntime.Text(value.Range), Text: pluginruntime.Text(value.Text)}
	}
	return wire
}

func valuesFromWire(wire []*pb.AllocatorValue) []Value {
	values := make([]Value, len(wire))
	for i, value := range wire {
		values[i] = Value{Range: value.GetRange(), Text: value.GetText()}
	}
	return values
}
