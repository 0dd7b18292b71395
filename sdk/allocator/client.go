package allocator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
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
	return &Client{link: l, calls: calls.NewClient(l, calls.Protocol[*pb.AllocatorCall, *pb.AllocatorAnswer]{
		Open: openExchange,
		Stamp: func(call *pb.AllocatorCall, id uint64, timeout time.Duration) {
			call.Id, call.TimeoutNanos = id, int64(timeout)
		},
	})}, nil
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
	for _, wire := range answer.GetRanges() {
		ranges = append(ranges, Range{Name: wire.GetName(), Extent: wire.GetExtent()})
	}
	return ranges, err
}

// Allocate implements Allocator.
func (c *Client) Allocate(ctx context.Context, request Request) (Grant, error) {
	named := slices.ContainsFunc(request.Values, func(value Value) bool { return value.Text != "" })
	call := &pb.AllocatorCall{Method: pb.AllocatorCall_METHOD_ALLOCATE, Values: valuesToWire(request.Values), DryRun: request.DryRun}
	answer, err := c.call(ctx, call, request.DryRun || !named)
	if err != nil {
		return Grant{}, err
	}
	if got := len(answer.GetValues()); got != len(request.Values) {
		return Grant{}, fmt.Errorf("the allocator was asked for %d values and gave %d", len(request.Values), got)
	}
	return Grant{Values: valuesFromWire(answer.GetValues()), Fence: fenceOf(answer)}, nil
}

// Fence implements Allocator.
func (c *Client) Fence(ctx context.Context) (storage.Guard, error) {
	answer, err := c.call(ctx, &pb.AllocatorCall{Method: pb.AllocatorCall_METHOD_FENCE}, true)
	return fenceOf(answer), err
}

// Release implements Allocator.
func (c *Client) Release(ctx context.Context, epoch int64, values []Value) error {
	_, err := c.call(ctx, &pb.AllocatorCall{Method: pb.AllocatorCall_METHOD_RELEASE, Epoch: epoch, Values: valuesToWire(values)}, false)
	return err
}

func (c *Client) call(ctx context.Context, call *pb.AllocatorCall, repeatable bool) (*pb.AllocatorAnswer, error) {
	count := len(call.GetValues())
	answer, err := c.calls.Do(ctx, calls.Call[*pb.AllocatorCall]{Message: call, Size: count * valueBytes, Repeatable: repeatable})
	if err != nil {
		return nil, err
	}
	return answer, errorFromWire(answer.GetError(), count)
}

func fenceOf(answer *pb.AllocatorAnswer) storage.Guard {
	return storage.Guard{Key: string(answer.GetFenceKey()), Revision: answer.GetEpoch()}
}

type exchangeClient struct {
	pb.AllocatorService_ExchangeClient
}

func openExchange(ctx context.Context, conn grpc.ClientConnInterface) (calls.ClientStream[*pb.AllocatorCall, *pb.AllocatorAnswer], error) {
	stream, err := pb.NewAllocatorServiceClient(conn).Exchange(ctx)
	return exchangeClient{stream}, err
}

func (e exchangeClient) Send(batch []*pb.AllocatorCall, cancel []uint64) error {
	return e.SendMsg(&pb.AllocatorServiceExchangeRequest{Calls: batch, Cancel: cancel})
}

func (e exchangeClient) Recv() ([]*pb.AllocatorAnswer, bool, error) {
	response, err := e.AllocatorService_ExchangeClient.Recv()
	return response.GetAnswers(), response.GetDraining(), err
}
