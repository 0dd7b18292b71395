package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/streams"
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
	return &Client{link: l, calls: calls.NewClient(l, calls.Protocol[*pb.CacheCall, *pb.CacheAnswer]{
		Open: func(ctx context.Context, conn grpc.ClientConnInterface) (calls.ClientStream[*pb.CacheCall, *pb.CacheAnswer], error) {
			stream, err := pb.NewCacheServiceClient(conn).Lookup(ctx)
			return lookupClient{stream}, err
		},
		Stamp: func(call *pb.CacheCall, id uint64, timeout time.Duration) {
			call.Id, call.TimeoutNanos = id, int64(timeout)
		},
	})}, nil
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
	return storage.Item{Key: key, Value: answer.GetValue(), Revision: answer.GetValueRevision()}, answer.GetRevision(), err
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
		return response.GetLast(), yield(Page{Revision: response.GetRevision(), Items: itemsFromWire(response.GetItems()), Remaining: response.GetRemaining()})
	}))
}

// Watch implements Cache.
func (c *Client) Watch(ctx context.Context, resource string, request storage.WatchRequest) (storage.Watcher, error) {
	open := func(ctx context.Context, conn grpc.ClientConnInterface, after int64) (streams.WatchStream[storage.Event], error) {
		stream, err := pb.NewCacheServiceClient(conn).Watch(ctx)
		if err == nil {
			err = stream.Send(&pb.CacheWatchRequest{Resource: []byte(resource), Watch: &pb.WatchRequest{Span: spanToWire(request.Span), After: after}})
		}
		if stream != nil && errors.Is(err, io.EOF) { // It stands for a status that Recv will return.
			err = nil
		}
		return watchClient{stream}, err
	}
	watcher, err := streams.Watch(ctx, c.link, request.After, open)
	if err != nil {
		return nil, transportError(err)
	}
	return remoteWatcher{watcher}, nil
}

type lookupClient struct{ pb.CacheService_LookupClient }

func (l lookupClient) Send(batch []*pb.CacheCall, cancel []uint64) error {
	return l.SendMsg(&pb.CacheLookupRequest{Calls: batch, Cancel: cancel})
}

func (l lookupClient) Recv() ([]*pb.CacheAnswer, bool, error) {
	response, err := l.CacheService_LookupClient.Recv()
	return response.GetAnswers(), response.GetDraining(), err
}

type watchClient struct{ stream pb.CacheService_WatchClient }

func (w watchClient) Recv() (streams.Piece[storage.Event], error) {
	response, err := w.stream.Recv()
	events := streams.EventsFromWire[storage.Event](response.GetEvents())
	return streams.Piece[storage.Event]{Events: events, Revision: response.GetRevision(), Err: errorFromWire(response.GetError())}, err
}

func (w watchClient) RequestProgress(revisions []int64) error {
	return w.stream.Send(&pb.CacheWatchRequest{Watch: &pb.WatchRequest{Progress: revisions}})
}

type remoteWatcher struct {
	*streams.Watcher[storage.Event]
}

func (w remoteWatcher) Next() (storage.Batch, error) {
	events, revision, err := w.Watcher.Next()
	return storage.Batch{Events: events, Revision: revision}, transportError(err)
}
