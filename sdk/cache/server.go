package cache

import (
	"context"

	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	"github.com/bulkhead-project/bulkhead/sdk/internal/streams"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// server puts a Cache on the wire.
type server struct {
	pb.UnimplementedCacheServiceServer
	gate *pluginruntime.Gate[Cache]
}

func (s *server) Lookup(stream pb.CacheService_LookupServer) error {
	return calls.Cache.Serve(stream, s.gate.Draining(), s.handle)
}

func (s *server) handle(ctx context.Context, call *pb.CacheCall) (*pb.CacheAnswer, int) {
	if len(call.GetKey()) == 0 {
		revision, err := s.gate.Service().Revision(ctx)
		return &pb.CacheAnswer{Id: call.GetId(), Error: errorToWire(err), Revision: revision}, 0
	}
	resource, key := string(call.GetResource()), string(call.GetKey())
	item, revision, err := s.gate.Service().Get(ctx, resource, key, call.GetAtLeast())
	return &pb.CacheAnswer{
		Id: call.GetId(), Error: errorToWire(err), Revision: revision, Value: item.Value, ValueRevision: item.Revision,
	}, len(item.Value)
}

func (s *server) Range(request *pb.CacheRangeRequest, stream pb.CacheService_RangeServer) error {
	return streams.Serve(stream.Context(), s.gate.Draining(), func(ctx context.Context) error {
		var latest Page
		pager := streams.Pager[Item]{
			Size: func(item Item) int { return len(item.Key) + len(item.Value) },
			Send: func(items []Item) error {
				return stream.Send(&pb.CacheRangeResponse{Revision: latest.Revision, Items: itemsToWire(items)})
			},
		}
		err := s.gate.Service().Range(ctx, rangeFromWire(request), func(page Page) error {
			latest = page
			if request.GetSkim() {
				return pager.Add(skim(page.Items))
			}
			return pager.Add(page.Items)
		})
		if err != nil {
			return stream.Send(&pb.CacheRangeResponse{Error: errorToWire(err)})
		}
		return stream.Send(&pb.CacheRangeResponse{
			Revision: latest.Revision, Items: itemsToWire(pager.Last()), Last: true, Remaining: latest.Remaining,
		})
	})
}

func (s *server) Watch(stream pb.CacheService_WatchServer) error {
	return streams.Serve(stream.Context(), s.gate.Draining(), func(ctx context.Context) error {
		first, err := stream.Recv()
		if err != nil {
			return err
		}
		watch := first.GetWatch()
		request := storage.WatchRequest{Span: wire.ToSpan(watch.GetSpan()), After: watch.GetAfter()}
		watcher, err := s.gate.Service().Watch(ctx, string(first.GetResource()), request)
		if err == nil {
			defer watcher.Close()
			err = streams.Relay(watcher, func() (*pb.WatchRequest, error) {
				next, err := stream.Recv()
				return next.GetWatch(), err
			}, func(piece streams.Piece) error {
				return stream.Send(&pb.CacheWatchResponse{Events: piece.Events, Revision: piece.Revision})
			})
		}
		return stream.Send(&pb.CacheWatchResponse{Error: errorToWire(err)})
	})
}
