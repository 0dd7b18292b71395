package cache

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/streams"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Client is the Cache of whichever process serves a cache plugin's stable socket.
//
// It does not wait for a plugin that is down: calls fail with ErrUnavailable, a Range perhaps
// after some pages. Only its context ends a call to a plugin that is frozen.
type Client struct {
	link  *link.Link
	calls *calls.Client[*pb.CacheCall, *pb.CacheAnswer]
}

var _ Cache = (*Client)(nil)

// Dial returns a client for the Unix socket at socketPath, which need not exist yet. It does not block.
func Dial(socketPath string) (*Client, error) {
	if socketPath == "" {
		return nil, errors.New("the path of the cache plugin's socket is empty")
	}
	l := link.NewFailFast(socketPath)
	return &Client{link: l, calls: calls.NewClient(l, calls.Cache)}, nil
}

// Close ends all calls and watches, and fails later ones.
func (c *Client) Close() error {
	c.link.Close()
	return nil
}

// Revision implements Cache.
func (c *Client) Revision(ctx context.Context) (int64, error) {
	answer, err := c.call(ctx, &pb.CacheCall{})
	return answer.GetRevision(), err
}

// Get implements Cache.
func (c *Client) Get(ctx context.Context, resource, key string, atLeast int64) (storage.Item, int64, error) {
	if key == "" {
		return storage.Item{}, 0, fmt.Errorf("%w: the key is empty", ErrNotHeld)
	}
	answer, err := c.call(ctx, &pb.CacheCall{Resource: []byte(resource), Key: []byte(key), AtLeast: atLeast})
	item := storage.Item{Key: key, Value: answer.GetValue(), Revision: answer.GetValueRevision()}
	return item, answer.GetRevision(), err
}

func (c *Client) call(ctx context.Context, call *pb.CacheCall) (*pb.CacheAnswer, error) {
	answer, err := c.calls.Do(ctx, calls.Call[*pb.CacheCall]{Message: call, Size: len(call.GetKey()), Repeatable: true})
	if err != nil {
		return nil, transportError(err)
	}
	return answer, errorFromWire(answer.GetError())
}

// Range implements Cache.
func (c *Client) Range(ctx context.Context, request RangeRequest, yield func(Page) error) error {
	open := func(ctx context.Context, conn grpc.ClientConnInterface) (pb.CacheService_RangeClient, error) {
		return pb.NewCacheServiceClient(conn).Range(ctx, rangeToWire(request))
	}
	return transportError(streams.Read(ctx, c.link, open, func(response *pb.CacheRangeResponse) (bool, error) {
		if err := errorFromWire(response.GetError()); err != nil {
			return true, err
		}
		return response.GetLast(), yield(Page{
			Revision: response.GetRevision(), Items: itemsFromWire(response.GetItems()),
			Remaining: response.GetRemaining(),
		})
	}))
}

// Watch implements Cache.
func (c *Client) Watch(ctx context.Context, resource string, request storage.WatchRequest) (storage.Watcher, error) {
	protocol := streams.Protocol{
		Method: pb.CacheService_Watch_FullMethodName,
		Request: func(watch *pb.WatchRequest) any {
			return &pb.CacheWatchRequest{Resource: []byte(resource), Watch: watch}
		},
		Receive: receivePiece,
		Explain: transportError,
	}
	watcher, err := streams.Watch[storage.Batch](ctx, c.link, protocol, wire.FromSpan(request.Span), request.After)
	if err != nil {
		return nil, err
	}
	return watcher, nil
}

func receivePiece(stream grpc.ClientStream) (streams.Piece, error) {
	var got pb.CacheWatchResponse
	err := stream.RecvMsg(&got)
	return streams.Piece{Events: got.GetEvents(), Revision: got.GetRevision(), Err: errorFromWire(got.GetError())}, err
}
