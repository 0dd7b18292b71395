package pluginruntime

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Contract puts a plugin's Service on the wire.
type Contract[Service any] struct {
	// Name is what Describe lists, such as "storage".
	Name string
	// Register adds the contract's gRPC service, before the plugin has started. Its handlers run
	// only between start and drain, so they may always call gate.Service.
	Register func(server grpc.ServiceRegistrar, gate *Gate[Service])
}

// Gate holds the plugin's Service once there is one, and admits calls to it.
type Gate[Service any] struct {
	service  Service
	logger   hclog.Logger
	inFlight sync.WaitGroup
	// draining ends when the drain begins.
	draining   context.Context
	beginDrain context.CancelFunc

	mu      sync.RWMutex
	refusal error // nil while calls are admitted
}

// Service returns what the plugin's Start returned.
func (g *Gate[Service]) Service() Service { return g.service }

// Logger writes to the host's log.
func (g *Gate[Service]) Logger() hclog.Logger { return g.logger }

// Draining closes when the plugin begins to drain. A handler of a long-lived stream must then
// finish the work it has accepted and return, because the drain waits for it.
func (g *Gate[Service]) Draining() <-chan struct{} { return g.draining.Done() }

// UntilDrain returns a context that also ends when the plugin begins to drain.
func (g *Gate[Service]) UntilDrain(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(g.draining, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

var (
	errNotStarted = status.Error(codes.Unavailable, "the plugin has not started")
	// ErrDraining refuses a call during a drain. A stream that ends for a drain may return it too.
	ErrDraining = status.Error(codes.Unavailable, "the plugin is draining")
)

// Refused reports whether a call's error is the plugin's own word that it is not serving, which a
// broken connection is not. The call had no effect, and can be sent again.
func Refused(err error) bool {
	got := status.Convert(err).Err()
	return errors.Is(got, errNotStarted) || errors.Is(got, ErrDraining)
}

func newGate[Service any](logger hclog.Logger) *Gate[Service] {
	g := &Gate[Service]{logger: logger, refusal: errNotStarted}
	g.draining, g.beginDrain = context.WithCancel(context.Background())
	return g
}

func (g *Gate[Service]) open(service Service) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.refusal == errNotStarted { //nolint:errorlint // never wrapped
		g.service, g.refusal = service, nil
	}
}

// shut refuses new calls, and reports whether this is the first time.
func (g *Gate[Service]) shut() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.refusal == ErrDraining { //nolint:errorlint // never wrapped
		return false
	}
	g.refusal = ErrDraining
	g.beginDrain()
	return true
}

// drain refuses new calls, and waits for those in flight.
func (g *Gate[Service]) drain(ctx context.Context) error {
	g.shut()
	idle := make(chan struct{})
	go func() {
		g.inFlight.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *Gate[Service]) admit() error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.refusal == nil {
		g.inFlight.Add(1)
	}
	return g.refusal
}

var lifecyclePrefix = "/" + pb.LifecycleService_ServiceDesc.ServiceName + "/"

// gated reports whether a method needs a plugin that has started and is not draining. Those of a contract
// do, and those of go-plugin itself do not.
func gated(method string) bool {
	switch strings.TrimPrefix(method, lifecyclePrefix) {
	case "RunHook", "RunLoop", "RunTask", "Metrics":
		return true
	}
	return strings.HasPrefix(method, "/bulkhead.") && !strings.HasPrefix(method, lifecyclePrefix)
}

func (g *Gate[Service]) admitUnary(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler,
) (any, error) {
	if gated(info.FullMethod) {
		if err := g.admit(); err != nil {
			return nil, err
		}
		defer g.inFlight.Done()
	}
	return next(ctx, request)
}

func (g *Gate[Service]) admitStream(
	server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler,
) error {
	if gated(info.FullMethod) {
		if err := g.admit(); err != nil {
			return err
		}
		defer g.inFlight.Done()
	}
	return next(server, stream)
}
