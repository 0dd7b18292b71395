package flowcontrol_test

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// brittle greets each stream, and breaks it at the first message.
type brittle struct {
	pb.UnimplementedFlowControlServiceServer
	streams atomic.Int32
}

func (b *brittle) Govern(stream pb.FlowControlService_GovernServer) error {
	b.streams.Add(1)
	if err := stream.Send(&pb.GovernResponse{}); err != nil {
		return err
	}
	_, err := stream.Recv()
	return errors.Join(err, errors.New("crashed"))
}

func TestAGreetingIsNoAnswer(t *testing.T) {
	t.Parallel()
	s, plugin, server := newSite(t), &brittle{}, grpc.NewServer()
	listener, err := net.Listen("unix", filepath.Join(s.dir, "stable"))
	must(t, err)
	pb.RegisterFlowControlServiceServer(server, plugin)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	ticket, err := s.Admit(ctx, flowcontrol.Request{})
	must(t, err)
	before := plugin.streams.Load()
	eventually(t, "it has greeted again", func() bool { return plugin.streams.Load() > before+2 })
	if !ticket.Decision.Admit || !s.Degraded() || s.changes.Load() != 1 {
		t.Errorf("got %+v, degraded %t after %d changes; want it admitted, and degraded once",
			ticket.Decision, s.Degraded(), s.changes.Load())
	}
}
