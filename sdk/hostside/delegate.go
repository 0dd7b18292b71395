package hostside

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// DelegateClient reaches whichever process serves a delegate's stable socket.
type DelegateClient struct{ connection }

// DialDelegate returns a client for the Unix socket at socketPath, which need not exist yet. It does not block.
func DialDelegate(socketPath string) (*DelegateClient, error) {
	if socketPath == "" {
		return nil, errors.New("the path of the delegate's socket is empty")
	}
	return &DelegateClient{connection{link.New(socketPath)}}, nil
}

// Routes calls push with what each process of the plugin pushes, through restarts and replacements.
// It returns when ctx ends, the client is closed or the plugin's Routes fails.
func (c *DelegateClient) Routes(ctx context.Context, host delegate.Host, push func([]delegate.Route)) error {
	request := &pb.RoutesRequest{Builtin: wire.Each(host.Builtin, wire.FromAPI), ClientCas: host.ClientCAs}
	return c.link.Do(ctx, func(conn *link.Conn) error {
		stream, err := pb.NewDelegateServiceClient(conn).Routes(ctx, request)
		if err != nil {
			return err
		}
		for {
			response, err := stream.Recv()
			if err != nil {
				return err
			}
			conn.Served()
			push(wire.Each(response.GetRoutes(), routeFromWire))
		}
	})
}

// RoundTrip implements http.RoundTripper, for a request whose context comes from delegate.WithUser. It waits
// for the plugin within that context, and never sends a request twice. The body of a 101 response
// is an io.ReadWriteCloser.
func (c *DelegateClient) RoundTrip(request *http.Request) (*http.Response, error) {
	t, err := c.open(request.Context())
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // It was never read.
		}
		return nil, err
	}
	go func() {
		if err := request.Write(t); err != nil {
			t.cancel(fmt.Errorf("reading the request's body: %w", err))
		}
	}()
	reader := bufio.NewReader(t)
	for {
		response, err := http.ReadResponse(reader, request)
		switch {
		case err != nil:
			_ = t.Close() // It never fails.
			return nil, fmt.Errorf("the plugin did not answer: %w", err)
		case response.StatusCode == http.StatusSwitchingProtocols:
			response.Body = struct {
				io.Reader
				io.WriteCloser
			}{reader, t}
		case response.StatusCode >= http.StatusOK:
			response.Body = struct {
				io.Reader
				io.Closer
			}{response.Body, t}
		default:
			continue
		}
		return response, nil
	}
}

func (c *DelegateClient) open(ctx context.Context) (*tunnel, error) {
	t := &tunnel{}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	err := c.link.Do(t.ctx, func(conn *link.Conn) (err error) {
		if t.stream, err = pb.NewDelegateServiceClient(conn).Tunnel(t.ctx); err != nil {
			return err
		}
		if _, err := t.stream.Recv(); err != nil {
			return err
		}
		conn.Hold()
		context.AfterFunc(t.ctx, conn.Release)
		return nil
	})
	if err != nil {
		t.cancel(nil)
		return nil, err
	}
	_ = t.stream.Send(&pb.TunnelRequest{User: userToWire(delegate.UserFrom(ctx))}) // Read reports a broken stream.
	return t, nil
}

// tunnel is one call of Tunnel as a stream of bytes.
type tunnel struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	stream  grpc.BidiStreamingClient[pb.TunnelRequest, pb.TunnelResponse]
	unread  []byte
	sending sync.Mutex
}

func (t *tunnel) Read(buffer []byte) (int, error) {
	for len(t.unread) == 0 {
		message, err := t.stream.Recv()
		if err != nil {
			if t.ctx.Err() != nil {
				err = context.Cause(t.ctx)
			}
			return 0, err
		}
		t.unread = message.GetData()
	}
	n := copy(buffer, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

// Write fails only once the tunnel is closed. A stream that ends earlier may still hold the answer
// of a handler that had no use for the whole request.
func (t *tunnel) Write(data []byte) (int, error) {
	t.sending.Lock()
	defer t.sending.Unlock()
	for chunk := range slices.Chunk(data, wire.ChunkBytes) {
		if t.ctx.Err() != nil {
			return 0, context.Cause(t.ctx)
		}
		_ = t.stream.Send(&pb.TunnelRequest{Data: chunk}) // Read reports a broken stream.
	}
	return len(data), nil
}

func (t *tunnel) Close() error {
	t.cancel(nil)
	return nil
}

func routeFromWire(route *pb.DelegateRoute) delegate.Route {
	return delegate.Route{
		API: wire.ToAPI[delegate.API](route.GetApi()), Resources: route.GetResources(), Stale: route.GetStale(),
		OpenAPIV2: route.GetOpenapiV2(), OpenAPIV3Hash: route.GetOpenapiV3Hash(), Local: route.GetLocal(),
	}
}

func userToWire(user delegate.User) *pb.DelegateUser {
	encoded := &pb.DelegateUser{Name: []byte(user.Name), Uid: []byte(user.UID), Groups: wire.FromStrings(user.Groups)}
	for key, values := range user.Extra {
		encoded.Extra = append(encoded.Extra, &pb.DelegateUser_Extra{
			Key: []byte(key), Values: wire.FromStrings(values),
		})
	}
	return encoded
}
