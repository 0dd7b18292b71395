package storage

import (
	"context"
	"errors"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/streams"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Range implements Store. If the plugin goes away, it continues at the same revision after the last key.
func (c *Client) Range(ctx context.Context, request RangeRequest, yield func(Page) error) error {
	open := func(ctx context.Context, conn grpc.ClientConnInterface) (pb.StorageService_RangeClient, error) {
		return pb.NewStorageServiceClient(conn).Range(ctx,
			&pb.RangeRequest{Span: wire.FromSpan(request.Span), Revision: request.Revision, Limit: request.Limit})
	}
	return transportError(streams.Read(ctx, c.link, open, func(response *pb.RangeResponse) (bool, error) {
		if err := errorFromWire(response.GetError()); err != nil {
			return true, err
		}
		page := Page{
			Revision: response.GetRevision(), Items: itemsFromWire(response.GetItems()),
			Remaining: response.GetRemaining(),
		}
		request.Revision = page.Revision
		if count := len(page.Items); count > 0 {
			request.Span = request.Span.After(page.Items[count-1].Key)
			request.Limit = max(request.Limit-int64(count), 0)
		}
		return response.GetLast(), yield(page)
	}))
}

var watchProtocol = streams.Protocol{
	Method:  pb.StorageService_Watch_FullMethodName,
	Request: func(request *pb.WatchRequest) any { return request },
	Receive: func(stream grpc.ClientStream) (streams.Piece, error) {
		var got pb.WatchResponse
		err := stream.RecvMsg(&got)
		return streams.Piece{
			Events: got.GetEvents(), Revision: got.GetRevision(), Err: errorFromWire(got.GetError()),
		}, err
	},
	Explain: transportError,
}

// Watch implements Store. It leaves ErrCompacted to the watcher's Next.
func (c *Client) Watch(ctx context.Context, request WatchRequest) (Watcher, error) {
	watcher, err := streams.Watch[Batch](ctx, c.link, watchProtocol, wire.FromSpan(request.Span), request.After)
	if errors.Is(err, ErrCompacted) {
		return failedWatcher{err}, nil
	}
	if err != nil {
		return nil, err
	}
	return watcher, nil
}

type failedWatcher struct{ err error }

func (w failedWatcher) Next() (Batch, error) { return Batch{}, w.err }
func (failedWatcher) RequestProgress(int64)  {}
func (failedWatcher) Close()                 {}
