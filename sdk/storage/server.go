package storage

import (
	"context"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	"github.com/bulkhead-project/bulkhead/sdk/internal/streams"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// server puts a Store on the wire.
type server struct {
	pb.UnimplementedStorageServiceServer
	gate *pluginruntime.Gate[Store]
}

func (s *server) store() checked { return checked{s.gate.Service()} }

func (s *server) Exchange(stream pb.StorageService_ExchangeServer) error {
	return calls.Storage.Serve(stream, s.gate.Draining(), s.handle)
}

func (s *server) handle(ctx context.Context, call *pb.StorageCall) (*pb.StorageAnswer, int) {
	answer, err := s.answer(ctx, call)
	if err != nil {
		answer = &pb.StorageAnswer{Error: errorToWire(err)}
	}
	answer.Id = call.GetId()
	return answer, len(answer.GetValue()) + len(answer.GetError().GetMessage())
}

func (s *server) answer(ctx context.Context, call *pb.StorageCall) (*pb.StorageAnswer, error) {
	switch method := call.GetMethod().(type) {
	case *pb.StorageCall_Get:
		item, revision, err := s.store().Get(ctx, string(method.Get))
		return &pb.StorageAnswer{Revision: revision, Value: item.Value, ValueRevision: item.Revision}, err
	case *pb.StorageCall_Commit:
		outcome, err := s.store().Commit(ctx, writeFromWire(method.Commit))
		return &pb.StorageAnswer{
			Revision: outcome.Revision, Committed: outcome.Committed, GuardFailed: outcome.GuardFailed,
			Value: outcome.Current.Value, ValueRevision: outcome.Current.Revision,
		}, err
	case *pb.StorageCall_Revision:
		revision, err := s.store().Revision(ctx)
		return &pb.StorageAnswer{Revision: revision}, err
	case *pb.StorageCall_TimeToLive:
		left, err := s.store().TimeToLive(ctx, string(method.TimeToLive))
		return &pb.StorageAnswer{TtlNanos: int64(left)}, err
	}
	return nil, fmt.Errorf("%w: the plugin does not know this call; upgrade it", ErrUnsupported)
}

func (s *server) Range(request *pb.RangeRequest, stream pb.StorageService_RangeServer) error {
	return streams.Serve(stream.Context(), s.gate.Draining(), func(ctx context.Context) error {
		var latest Page
		pager := streams.Pager[Item]{Size: itemSize, Send: func(items []Item) error {
			return stream.Send(&pb.RangeResponse{Revision: latest.Revision, Items: itemsToWire(items)})
		}}
		read := RangeRequest{
			Span: wire.ToSpan(request.GetSpan()), Revision: request.GetRevision(), Limit: request.GetLimit(),
		}
		err := s.store().Range(ctx, read, func(page Page) error {
			latest = page
			return pager.Add(page.Items)
		})
		if err != nil {
			return stream.Send(&pb.RangeResponse{Error: errorToWire(err)})
		}
		return stream.Send(&pb.RangeResponse{
			Revision: latest.Revision, Items: itemsToWire(pager.Last()), Last: true, Remaining: latest.Remaining,
		})
	})
}

func (s *server) Watch(stream pb.StorageService_WatchServer) error {
	return streams.Serve(stream.Context(), s.gate.Draining(), func(ctx context.Context) error {
		first, err := stream.Recv()
		if err != nil {
			return err
		}
		watcher, err := s.store().Watch(ctx, WatchRequest{Span: wire.ToSpan(first.GetSpan()), After: first.GetAfter()})
		if err == nil {
			defer watcher.Close()
			err = streams.Relay(watcher, stream.Recv, func(piece streams.Piece) error {
				return stream.Send(&pb.WatchResponse{Events: piece.Events, Revision: piece.Revision})
			})
		}
		return stream.Send(&pb.WatchResponse{Error: errorToWire(err)})
	})
}

func (s *server) Compact(ctx context.Context, request *pb.CompactRequest) (*pb.CompactResponse, error) {
	return &pb.CompactResponse{Error: errorToWire(s.store().Compact(ctx, request.GetRevision()))}, nil
}

func (s *server) RaiseRevision(
	ctx context.Context, request *pb.RaiseRevisionRequest,
) (*pb.RaiseRevisionResponse, error) {
	return &pb.RaiseRevisionResponse{Error: errorToWire(s.store().RaiseRevision(ctx, request.GetRevision()))}, nil
}

func (s *server) Usage(ctx context.Context, _ *pb.UsageRequest) (*pb.UsageResponse, error) {
	usage, err := UsageOf(ctx, s.gate.Service())
	return &pb.UsageResponse{
		Error: errorToWire(err), SizeBytes: usage.Size, UsedBytes: usage.Used, QuotaBytes: usage.Quota,
	}, nil
}

func (s *server) Shrink(ctx context.Context, _ *pb.ShrinkRequest) (*pb.ShrinkResponse, error) {
	return &pb.ShrinkResponse{Error: errorToWire(Shrink(ctx, s.gate.Service()))}, nil
}
