package flowcontrol

import (
	"context"
	"net/url"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

var errSuperseded = status.Error(codes.Aborted, "the host has opened a newer stream")

type server struct {
	pb.UnimplementedFlowControlServiceServer
	gate *pluginruntime.Gate[Controller]

	// mu is held across calls to the Controller.
	mu      sync.Mutex
	current *governed
}

// governed is the server's side of one stream.
type governed struct {
	stream pb.FlowControlService_GovernServer
	// ends is guarded by server.mu, and is nil once the stream is over.
	ends map[uint64]func()

	sending sync.Mutex
	wake    chan struct{}

	mu        sync.Mutex
	decisions []*pb.FlowDecision
	over      bool
	// taking is set while reports are taken, after which the reader sends the decisions itself.
	taking bool
}

func (s *server) Govern(stream pb.FlowControlService_GovernServer) error {
	g := &governed{stream: stream, ends: map[uint64]func(){}, wake: make(chan struct{}, 1)}
	s.mu.Lock()
	// The old stream's requests are about to be reported again, and must not count twice.
	if s.current != nil {
		s.current.endAll()
	}
	s.current = g
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		g.endAll()
	}()

	if err := g.flush(true); err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- s.read(g) }()
	for {
		select {
		case <-g.wake:
			if err := g.flush(false); err != nil {
				return err
			}
		case err := <-failed:
			return err
		case <-s.gate.Draining():
			return pluginruntime.ErrDraining
		}
	}
}

func (s *server) read(g *governed) error {
	for {
		message, err := g.stream.Recv()
		if err == nil {
			err = s.take(g, message.GetReports())
		}
		if err == nil {
			err = g.flush(message.GetProbe())
		}
		if err != nil {
			return err
		}
	}
}

func (s *server) take(g *governed, reports []*pb.FlowReport) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g.ends == nil {
		return errSuperseded
	}
	g.setTaking(true)
	defer g.setTaking(false)
	controller := s.gate.Service()
	for _, report := range reports {
		id := report.GetId()
		var end func()
		switch step := report.GetStep().(type) {
		case *pb.FlowReport_Ask:
			end = controller.Ask(requestFromWire(step.Ask), func(d Decision) { g.decide(decisionToWire(id, d)) })
		case *pb.FlowReport_Resume:
			end = controller.Resume(requestFromWire(step.Resume))
		case *pb.FlowReport_End:
			if end := g.ends[id]; end != nil {
				delete(g.ends, id)
				end()
			}
		}
		if end != nil {
			g.ends[id] = end
		}
	}
	return nil
}

// endAll frees seats that the host's requests still hold, so what the Controller decides in
// consequence must never be sent.
func (g *governed) endAll() {
	g.mu.Lock()
	g.over = true
	g.mu.Unlock()
	for _, end := range g.ends {
		end()
	}
	g.ends = nil
}

func (g *governed) setTaking(taking bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.taking = taking
}

func (g *governed) decide(decision *pb.FlowDecision) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.decisions = append(g.decisions, decision)
	if !g.taking {
		select {
		case g.wake <- struct{}{}:
		default:
		}
	}
}

func (g *governed) flush(evenIfEmpty bool) error {
	g.sending.Lock()
	defer g.sending.Unlock()
	g.mu.Lock()
	over, decisions := g.over, g.decisions
	g.decisions = nil
	g.mu.Unlock()
	if over {
		return errSuperseded
	}
	if len(decisions) == 0 && !evenIfEmpty {
		return nil
	}
	return g.stream.Send(&pb.GovernResponse{Decisions: decisions})
}

func (s *server) Dump(_ context.Context, request *pb.DumpRequest) (*pb.DumpResponse, error) {
	if dumper, ok := s.gate.Service().(Dumper); ok {
		query, _ := url.ParseQuery(request.GetQuery()) // Like net/http, keep the pairs that parse.
		if text, found := dumper.Dump(request.GetName(), query); found {
			return &pb.DumpResponse{Text: text}, nil
		}
	}
	return nil, status.Error(codes.NotFound, "the plugin has no such page")
}
