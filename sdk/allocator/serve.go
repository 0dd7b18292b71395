package allocator

import (
	"context"
	"errors"
	"net"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Contract is the name under which a plugin declares that it serves this contract.
const Contract = "allocator"

var contract = pluginruntime.Contract[Allocator]{
	Name: Contract,
	Register: func(registrar grpc.ServiceRegistrar, gate *pluginruntime.Gate[Allocator]) {
		pb.RegisterAllocatorServiceServer(registrar, &server{gate: gate})
	},
}

// Serve runs an allocator plugin until the host ends it, and never returns. It is all that the
// plugin's main function calls.
func Serve[Config any](definition plugin.Definition[Config, Allocator]) {
	pluginruntime.Serve(definition, contract)
}

// ServeListener serves an allocator from this process, as a test may want to. When ctx ends it
// drains as a plugin does, closes the listener and returns.
func ServeListener(ctx context.Context, listener net.Listener, allocator Allocator) error {
	return pluginruntime.ServeListener(ctx, listener, contract, allocator)
}

type server struct {
	pb.UnimplementedAllocatorServiceServer
	gate *pluginruntime.Gate[Allocator]
}

func (s *server) Exchange(stream pb.AllocatorService_ExchangeServer) error {
	return calls.Allocator.Serve(stream, s.gate.Draining(), s.handle)
}

func (s *server) handle(ctx context.Context, call *pb.AllocatorCall) (*pb.AllocatorAnswer, int) {
	answer, err := s.answer(ctx, call)
	if err != nil {
		answer = &pb.AllocatorAnswer{Error: errorToWire(err)}
	}
	answer.Id = call.GetId()
	return answer, len(answer.GetValues())*wire.ValueBytes + len(answer.GetError().GetMessage())
}

func (s *server) answer(ctx context.Context, call *pb.AllocatorCall) (*pb.AllocatorAnswer, error) {
	allocator := s.gate.Service()
	switch call.GetMethod() {
	case pb.AllocatorCall_METHOD_RANGES:
		ranges, err := allocator.Ranges(ctx)
		answer := &pb.AllocatorAnswer{}
		for _, r := range ranges {
			answer.Ranges = append(answer.Ranges, &pb.AllocatorRange{Name: r.Name, Extent: r.Extent})
		}
		return answer, err
	case pb.AllocatorCall_METHOD_ALLOCATE:
		if len(call.GetValues()) == 0 {
			return nil, errors.New("an allocation must ask for at least one value")
		}
		grant, err := allocator.Allocate(ctx, Request{
			Values: wire.ToValues[Value](call.GetValues()), DryRun: call.GetDryRun(),
		})
		return &pb.AllocatorAnswer{
			Values: wire.FromValues(grant.Values), FenceKey: []byte(grant.Fence.Key), Epoch: grant.Fence.Revision,
		}, err
	case pb.AllocatorCall_METHOD_FENCE:
		fence, err := allocator.Fence(ctx)
		return &pb.AllocatorAnswer{FenceKey: []byte(fence.Key), Epoch: fence.Revision}, err
	case pb.AllocatorCall_METHOD_RELEASE:
		return &pb.AllocatorAnswer{}, allocator.Release(ctx, call.GetEpoch(), wire.ToValues[Value](call.GetValues()))
	default:
		return nil, errors.New("the allocator plugin does not know this call; upgrade it")
	}
}
