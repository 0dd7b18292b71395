package hostside

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// AllocatorClient is the Allocator of whichever process serves an allocator plugin's stable socket.
//
// Calls wait for the plugin within their context, and a replacement of the plugin fails nothing.
// When it dies, the releases in flight fail, and so do allocations that name a value, since a second
// try could find it taken by the first. All other calls are repeated.
type AllocatorClient struct {
	connection
	calls *calls.Client[*pb.AllocatorCall, *pb.AllocatorAnswer]
}

var _ allocator.Allocator = (*AllocatorClient)(nil)

// DialAllocator returns a client for the Unix socket at socketPath, which need not exist yet. It does not block.
func DialAllocator(socketPath string) (*AllocatorClient, error) {
	if socketPath == "" {
		return nil, errors.New("the path of the allocator plugin's socket is empty")
	}
	l := link.New(socketPath)
	return &AllocatorClient{connection: connection{l}, calls: calls.NewClient(l, calls.Allocator)}, nil
}

// Ranges implements allocator.Allocator.
func (c *AllocatorClient) Ranges(ctx context.Context) ([]allocator.Range, error) {
	answer, err := c.call(ctx, &pb.AllocatorCall{Method: pb.AllocatorCall_METHOD_RANGES}, true)
	var ranges []allocator.Range
	for _, r := range answer.GetRanges() {
		ranges = append(ranges, allocator.Range{Name: r.GetName(), Extent: r.GetExtent()})
	}
	return ranges, err
}

// Allocate implements allocator.Allocator.
func (c *AllocatorClient) Allocate(ctx context.Context, request allocator.Request) (allocator.Grant, error) {
	named := slices.ContainsFunc(request.Values, func(value allocator.Value) bool { return value.Text != "" })
	call := &pb.AllocatorCall{
		Method: pb.AllocatorCall_METHOD_ALLOCATE, Values: wire.FromValues(request.Values), DryRun: request.DryRun,
	}
	answer, err := c.call(ctx, call, request.DryRun || !named)
	if err != nil {
		return allocator.Grant{}, err
	}
	if got := len(answer.GetValues()); got != len(request.Values) {
		return allocator.Grant{}, fmt.Errorf("the allocator was asked for %d values and gave %d",
			len(request.Values), got)
	}
	return allocator.Grant{Values: wire.ToValues[allocator.Value](answer.GetValues()), Fence: fenceOf(answer)}, nil
}

// Fence implements allocator.Allocator.
func (c *AllocatorClient) Fence(ctx context.Context) (storage.Guard, error) {
	answer, err := c.call(ctx, &pb.AllocatorCall{Method: pb.AllocatorCall_METHOD_FENCE}, true)
	return fenceOf(answer), err
}

// Release implements allocator.Allocator.
func (c *AllocatorClient) Release(ctx context.Context, epoch int64, values []allocator.Value) error {
	call := &pb.AllocatorCall{Method: pb.AllocatorCall_METHOD_RELEASE, Epoch: epoch, Values: wire.FromValues(values)}
	_, err := c.call(ctx, call, false)
	return err
}

func (c *AllocatorClient) call(
	ctx context.Context, call *pb.AllocatorCall, repeatable bool,
) (*pb.AllocatorAnswer, error) {
	count := len(call.GetValues())
	answer, err := c.calls.Do(ctx, calls.Call[*pb.AllocatorCall]{
		Message: call, Size: count * wire.ValueBytes, Repeatable: repeatable,
	})
	if err != nil {
		return nil, err
	}
	return answer, allocatorError(answer.GetError(), count)
}

func fenceOf(answer *pb.AllocatorAnswer) storage.Guard {
	return storage.Guard{Key: string(answer.GetFenceKey()), Revision: answer.GetEpoch()}
}

var refusalReasons = map[pb.AllocatorError_Code]error{
	pb.AllocatorError_CODE_TAKEN:        allocator.ErrTaken,
	pb.AllocatorError_CODE_OUT_OF_RANGE: allocator.ErrOutOfRange,
	pb.AllocatorError_CODE_FULL:         allocator.ErrFull,
}

// allocatorError passes on a Refusal only if it names one of the values asked for.
func allocatorError(encoded *pb.AllocatorError, asked int) error {
	if encoded == nil {
		return nil
	}
	reason, index := refusalReasons[encoded.GetCode()], int(encoded.GetIndex())
	if reason != nil && index >= 0 && index < asked {
		return &allocator.Refusal{Index: index, Reason: reason}
	}
	return errors.New(encoded.GetMessage())
}
