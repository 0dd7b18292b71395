package cache

import (
	"context"

	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	"github.com/bulkhead-project/bulkhead/sdk/internal/streams"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// server puts a Cache on the wire.
type server struct {
	pb.UnimplementedCacheServiceServer
	slot *pluginruntime.Slot[Cache]
}

func (s *server) Lookup(stream pb.CacheService_LookupServer) error {
	return calls.Serve(s.slot.Draining(), lookupServer{stream}, func(ctx context.Context, call *pb.CacheCall) (*pb.CacheAnswer, int) {
		var (
			item     storage.Item
			revision int64
			err      error
		)
		if len(call.GetKey()) == 0 {
			revision, err = s.slot.Service().Revision(ctx)
		} else {
			item, revision, err = s.slot.Service().Get(ctx, string(call.GetResource()), string(call.GetKey()), call.GetAtLeast())
		}
		return &pb.CacheAnswer{Id: call.GetId(), Error: errorToWire(err), Revision: revision, Value: item.Value, ValueRevision: item.Revision}, len(item.Value)
	})
}

func (s *server) Range(request *pb.CacheRangeRequest, stream pb.CacheService_RangeServer) error {
	return streams.Serve(stream.Context(), s.slot.Draining(), func(ctx context.Context) error {
		var latest Page
		pager := streams.Pager[Item]{
			Size: func(item Item) int { return len(item.Key) + len(item.Value) },
			Send: func(items []Item) error {
				return stream.Send(&pb.CacheRangeResponse{Revision: latest.Revision, Items: itemsToWire(items)})
			},
		}
		err := s.slot.Service().Range(ctx, rangeFromWire(request), func(page Page) error {
			if latest = page; request.GetOmitValues() {
				return pager.Add(withoutValues(page.Items))
			}
			return pager.Add(page.Items)
		})
		if err != nil {
			return stream.Send(&pb.CacheRangeResponse{Error: errorToWire(err)})
		}
		return stream.Send(&pb.CacheRangeResponse{Revision: latest.Revision, Items: itemsToWire(pager.Last()), Last: true, Remaining: latest.Remaining})
	})
}

func (s *server) Watch(stream pb.CacheService_WatchServer) error {
	return streams.Serve(stream.Context(), s.slot.Draining(), func(ctx context.Context) error {
		first, err := stream.Recv()
		if err != nil {
			return err
		}
		request := storage.WatchRequest{Span: spanFromWire(first.GetWatch().GetSpan()), After: first.GetWatch().GetAfter()}
		watcher, err := s.slot.Service().Watch(ctx, string(first.GetResource()), request)
		if err == nil {
			defer watcher.Close()
			err = relay(watcher, stream)
		}
		return stream.Send(&pb.CacheWatchResponse{Error: errorToWire(err)})
	})
}

// relay returns the reason why the watch ended.
func relay(watcher storage.Watcher, stream pb.CacheService_WatchServer) error {
	return streams.Relay(streams.Source[storage.Event]{
		Next: func() ([]storage.Event, int64, error) {
			batch, err := watcher.Next()
			return batch.Events, batch.Revision, err
		},
		RequestProgress: watcher.RequestProgress,
	}, func() ([]int64, error) {
		request, err := stream.Recv()
		return request.GetWatch().GetProgress(), err
	}, func(events []*pb.StorageEvent, revision int64) error {
		return stream.Send(&pb.CacheWatchResponse{Events: events, Revision: revision})
	})
}

type lookupServer struct{ pb.CacheService_LookupServer }

func (l lookupServer) Recv() ([]*pb.CacheCall, []uint64, error) {
	request, err := l.CacheService_LookupServer.Recv()
	return request.GetCalls(), request.GetCancel(), err
}

func (l lookupServer) Send(answers []*pb.CacheAnswer, draining bool) error {
	return l.SendMsg(&pb.CacheLookupResponse{Answers: answers, Draining: draining})
}
