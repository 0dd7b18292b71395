package pluginruntime

import (
	"context"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Contract puts a plugin's Service on the wire.
type Contract[Service any] struct {
	// Name is what Describe lists, such as "storage".
	Name string
	// Register adds the contract's gRPC service, before the plugin has started. Its handlers run
	// only between start and drain, so they may always call slot.Service.
	Register func(server grpc.ServiceRegistrar, slot *Slot[Service])
}

// Slot holds the plugin's Service once there is one, and admits calls to it.
type Slot[Service any] struct {
	service  Service
	logger   hclog.Logger
	draining chan struct{}
	inFlight sync.WaitGroup

	mu      sync.RWMutex
	refusal error // nil while calls are admitted
}

// Service returns what the plugin's Start returned.
func (s *Slot[Service]) Service() Service { return s.service }

// Logger writes to the host's log.
func (s *Slot[Service]) Logger() hclog.Logger { return s.logger }

// Draining closes when the plugin begins to drain. A handler of a long-lived stream must then
// finish the work it has accepted and return, because the drain waits for it.
func (s *Slot[Service]) Draining() <-chan struct{} { return s.draining }

var (
	errNotStarted = status.Error(codes.Unavailable, "the plugin has not started")
	// ErrDraining refuses a call during a drain. A stream that ends for a drain may return it too.
	ErrDraining = status.Error(codes.Unavailable, "the plugin is draining")
)

// Refused reports whether a call's error is the plugin's own word that it is not serving, which a
// broken connection is not. The call had no effect, and can be sent again.
func Refused(err error) bool {
	got := status.Convert(err)
	return got.Code() == codes.Unavailable &&
		(got.Message() == status.Convert(errNotStarted).Message() || got.Message() == status.Convert(ErrDraining).Message())
}

func newSlot[Service any]() *Slot[Service] {
	return &Slot[Service]{logger: hclog.NewNullLogger(), draining: make(chan struct{}), refusal: errNotStarted}
}

func (s *Slot[Service]) open(service Service) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusal == errNotStarted { //nolint:errorlint // never wrapped
		s.service, s.refusal = service, nil
	}
}

// shut refuses new calls, and reports whether this is the first time.
func (s *Slot[Service]) shut() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusal == ErrDraining { //nolint:errorlint // never wrapped
		return false
	}
	s.refusal = ErrDraining
	close(s.draining)
	return true
}

// awaitIdle waits, after shut, for the calls in flight.
func (s *Slot[Service]) awaitIdle(ctx context.Context) error {
	idle := make(chan struct{})
	go func() {
		s.inFlight.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Slot[Service]) admit() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.refusal == nil {
		s.inFlight.Add(1)
	}
	return s.refusal
}

var lifecyclePrefix = "/" + bulkheadv1.LifecycleService_ServiceDesc.ServiceName + "/"

// ofContract tells a contract's methods from those of the lifecycle and of go-plugin itself.
func ofContract(method string) bool {
	return strings.HasPrefix(method, "/bulkhead.") && !strings.HasPrefix(method, lifecyclePrefix)
}

func (s *Slot[Service]) gateUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if ofContract(info.FullMethod) {
		if err := s.admit(); err != nil {
			return nil, err
		}
		defer s.inFlight.Done()
	}
	return next(ctx, request)
}

func (s *Slot[Service]) gateStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	if ofContract(info.FullMethod) {
		if err := s.admit(); err != nil {
			return err
		}
		defer s.inFlight.Done()
	}
	return next(server, stream)
}

// NewTestServer serves a contract from this process, with no lifecycle, for the contract's own
// tests. drain does what the host's call of that name does.
func NewTestServer[Service any](contract Contract[Service], service Service) (server *grpc.Server, drain func(context.Context) error) {
	slot := newSlot[Service]()
	slot.open(service)
	server = newServer(slot)
	contract.Register(server, slot)
	return server, func(ctx context.Context) error {
		slot.shut()
		return slot.awaitIdle(ctx)
	}
}
