package allocator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Client is the Allocator of whichever process serves an allocator plugin's stable socket.
//
// Calls wait for the plugin within their context, and a replacement of the plugin fails nothing.
// When it dies, the releases in flight fail, and so do allocations that name a value, since a second
// try could find it taken by the first. All other calls are repeated.
type Client struct {
	link  *link.Link
	calls *calls.Client[*pb.AllocatorCall, *pb.AllocatorAnswer]
}

var _ Allocator = (*Client)(nil)

// Dial returns a client for the Unix socket at socketPath, which need not exist yet. It does not block.
func Dial(socketPath string) (*Client, error) {
	if socketPath == "" {
		return nil, errors.New("the path of the allocator plugin's socket is empty")
	}
	l := link.New(socketPath)
	return &Client{link: l, calls: calls.NewClient(l, calls.Allocator)}, nil
}

// Close ends all calls, and fails later ones.
func (c *Client) Close() error {
	c.link.Close()
	return nil
}

// Ranges implements Allocator.
func (c *Client) Ranges(ctx context.Context) ([]Range, error) {
	answer, err := c.call(ctx, &pb.AllocatorCall{Method: pb.AllocatorCall_METHOD_RANGES}, true)
	var ranges []Range
	for _, r := range answer.GetRanges() {
		ranges = append(ranges, Range{Name: r.GetName(), Extent: r.GetExtent()})
	}
	return ranges, err
}

// Allocate implements Allocator.
func (c *Client) Allocate(ctx context.Context, request Request) (Grant, error) {
	named := slices.ContainsFunc(request.Values, func(value Value) bool { return value.Text != "" })
	call := &pb.AllocatorCall{
		Method: pb.AllocatorCall_METHOD_ALLOCATE, Values: wire.FromValues(request.Values), DryRun: request.DryRun,
	}
	answer, err := c.call(ctx, call, request.DryRun || !named)
	if err != nil {
		return Grant{}, err
	}
	if got := len(answer.GetValues()); got != len(request.Values) {
		return Grant{}, fmt.Errorf("the allocator was asked for %d values and gave %d", len(request.Values), got)
	}
	return Grant{Values: wire.ToValues[Value](answer.GetValues()), Fence: fenceOf(answer)}, nil
}

// Fence implements Allocator.
func (c *Client) Fence(ctx context.Context) (storage.Guard, error) {
	answer, err := c.call(ctx, &pb.AllocatorCall{Method: pb.AllocatorCall_METHOD_FENCE}, true)
	return fenceOf(answer), err
}

// Release implements Allocator.
func (c *Client) Release(ctx context.Context, epoch int64, values []Value) error {
	call := &pb.AllocatorCall{Method: pb.AllocatorCall_METHOD_RELEASE, Epoch: epoch, Values: wire.FromValues(values)}
	_, err := c.call(ctx, call, false)
	return err
}

func (c *Client) call(ctx context.Context, call *pb.AllocatorCall, repeatable bool) (*pb.AllocatorAnswer, error) {
	count := len(call.GetValues())
	answer, err := c.calls.Do(ctx, calls.Call[*pb.AllocatorCall]{
		Message: call, Size: count * wire.ValueBytes, Repeatable: repeatable,
	})
	if err != nil {
		return nil, err
	}
	return answer, errorFromWire(answer.GetError(), count)
}

func fenceOf(answer *pb.AllocatorAnswer) storage.Guard {
	return storage.Guard{Key: string(answer.GetFenceKey()), Revision: answer.GetEpoch()}
}
