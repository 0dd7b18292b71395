package storage

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/streams"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Range implements Store. If the plugin goes away, it continues at the same revision after the last key.
func (c *Client) Range(ctx context.Context, request RangeRequest, yield func(Page) error) error {
	open := func(ctx context.Context, conn grpc.ClientConnInterface) (pb.StorageService_RangeClient, error) {
		return pb.NewStorageServiceClient(conn).Range(ctx,
			&pb.RangeRequest{Span: spanToWire(request.Span), Revision: request.Revision, Limit: request.Limit})
	}
	return transportError(streams.Read(ctx, c.link, open, func(response *pb.RangeResponse) (bool, error) {
		if err := errorFromWire(response.GetError()); err != nil {
			return true, err
		}
		page := Page{Revision: response.GetRevision(), Items: itemsFromWire(response.GetItems()), Remaining: response.GetRemaining()}
		request.Revision = page.Revision
		if count := len(page.Items); count > 0 {
			request.Span = request.Span.After(page.Items[count-1].Key)
			request.Limit = max(request.Limit-int64(count), 0)
		}
		return response.GetLast(), yield(page)
	}))
}

// Watch implements Store. It leaves ErrCompacted to the watcher's Next.
func (c *Client) Watch(ctx context.Context, request WatchRequest) (Watcher, error) {
	open := func(ctx context.Context, conn grpc.ClientConnInterface, after int64) (streams.WatchStream[Event], error) {
		stream, err := pb.NewStorageServiceClient(conn).Watch(ctx)
		if err != nil {
			return nil, err
		}
		// io.EOF stands for a status that Recv will return.
		if err := stream.Send(&pb.WatchRequest{Span: spanToWire(request.Span), After: after}); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		return watchClient{stream}, nil
	}
	watcher, err := streams.Watch(ctx, c.link, request.After, open)
	if errors.Is(err, ErrCompacted) {
		return failedWatcher{err}, nil
	}
	if err != nil {
		return nil, transportError(err)
	}
	return remoteWatcher{watcher}, nil
}

type watchClient struct {
	stream pb.StorageService_WatchClient
}

func (w watchClient) Recv() (streams.Piece[Event], error) {
	response, err := w.stream.Recv()
	return streams.Piece[Event]{
		Events: streams.EventsFromWire[Event](response.GetEvents()), Revision: response.GetRevision(), Err: errorFromWire(response.GetError()),
	}, err
}

func (w watchClient) RequestProgress(revisions []int64) error {
	return w.stream.Send(&pb.WatchRequest{Progress: revisions})
}

type remoteWatcher struct{ *streams.Watcher[Event] }

func (w remoteWatcher) Next() (Batch, error) {
	events, revision, err := w.Watcher.Next()
	return Batch{Events: events, Revision: revision}, transportError(err)
}

type failedWatcher struct{ err error }

func (w failedWatcher) Next() (Batch, error) { return Batch{}, w.err }
func (failedWatcher) RequestProgress(int64)  {}
func (failedWatcher) Close()                 {}
