package delegate

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// maxHeaderBytes leaves room for what the host adds to the largest header that it accepts.
const maxHeaderBytes = 2 << 20

type server struct {
	pb.UnimplementedDelegateServiceServer
	gate *pluginruntime.Gate[Delegate]
}

func (s *server) Routes(request *pb.RoutesRequest, stream grpc.ServerStreamingServer[pb.RoutesResponse]) error {
	ctx, cancel := s.gate.UntilDrain(stream.Context())
	defer cancel()
	host := Host{Builtin: wire.Each(request.GetBuiltin(), wire.ToAPI[API]), ClientCAs: request.GetClientCas()}
	var reported []string
	err := s.gate.Service().Routes(ctx, host, func(routes []Route) {
		routes, dropped := within(documentBudget, routes)
		if len(dropped) > 0 && !slices.Equal(dropped, reported) {
			s.gate.Logger().Warn("the routes' documents are too large together, so the largest are not published",
				"limit_bytes", documentBudget, "left_out", strings.Join(dropped, ", "))
		}
		reported = dropped
		// A failure ends the stream, and ctx with it.
		_ = stream.Send(&pb.RoutesResponse{Routes: wire.Each(routes, routeToWire)})
	})
	if err != nil && ctx.Err() == nil {
		return status.Error(codes.Unknown, err.Error())
	}
	<-ctx.Done()
	return pluginruntime.ErrDraining
}

// Tunnel hands the stream to net/http as a connection, which brings flushing, trailers, upgrades
// and the recovery of panics with it.
func (s *server) Tunnel(stream grpc.BidiStreamingServer[pb.TunnelRequest, pb.TunnelResponse]) error {
	if err := stream.Send(&pb.TunnelResponse{}); err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	ctx := WithUser(stream.Context(), userFromWire(first.GetUser()))
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = s.gate.UntilDrain(ctx)
		defer cancel()
	}

	near, far := net.Pipe()
	hangUp := func() { _ = near.Close() } // Closing a pipe never fails.
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	go func() {
		defer hangUp()
		for {
			message, err := stream.Recv()
			if err != nil {
				return
			}
			_, _ = near.Write(message.GetData()) // The handler may have answered without reading it all.
		}
	}()
	serveConnection(ctx, far, s.gate.Service())

	// Send has encoded a message by the time it returns, so one buffer serves them all.
	buffer := make([]byte, wire.ChunkBytes)
	for {
		n, err := near.Read(buffer)
		if err != nil {
			return nil //nolint:nilerr // Either side has hung up, and HTTP's framing tells whether too early.
		}
		if err := stream.Send(&pb.TunnelResponse{Data: buffer[:n]}); err != nil {
			return err
		}
	}
}

// serveConnection serves one request in the background, and closes conn.
func serveConnection(ctx context.Context, conn net.Conn, handler http.Handler) {
	one := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 supports it.
			handler.ServeHTTP(w, r)
		}),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: maxHeaderBytes,
	}
	one.SetKeepAlivesEnabled(false)
	_ = one.Serve(&singleListener{conn: conn}) // It returns errAccepted.
}

var errAccepted = errors.New("the only connection has been accepted")

type singleListener struct {
	conn net.Conn
	once sync.Once
}

func (l *singleListener) Accept() (conn net.Conn, err error) {
	err = errAccepted
	l.once.Do(func() { conn, err = l.conn, nil })
	return conn, err
}

func (l *singleListener) Close() error   { return nil }
func (l *singleListener) Addr() net.Addr { return l.conn.LocalAddr() }
