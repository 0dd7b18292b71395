package harness

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	// MaxMessageBytes bounds a message in either direction.
	MaxMessageBytes = 64 << 20

	// Fixed windows turn off gRPC's bandwidth probing, whose pings only cost CPU on a local socket.
	// The connection's is much the larger, so that a few stalled streams do not stall the rest.
	streamWindowBytes     = 4 << 20
	connectionWindowBytes = 64 << 20

	// streamWorkers are goroutines that keep their grown stacks from one call to the next.
	streamWorkers = 16
)

func newServer[Service any](slot *Slot[Service]) *grpc.Server {
	return grpc.NewServer(
		grpc.MaxRecvMsgSize(MaxMessageBytes),
		grpc.MaxSendMsgSize(MaxMessageBytes),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connectionWindowBytes),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.UnaryInterceptor(slot.gateUnary),
		grpc.StreamInterceptor(slot.gateStream),
	)
}

// Dial returns a connection to whichever process is behind a plugin's socket. It does not block.
// It reconnects within milliseconds of a restart, and calls wait for that within their context.
func Dial(socketPath string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///plugin", append([]grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socketPath)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 2 * time.Millisecond, Multiplier: 1.3, Jitter: 0.2, MaxDelay: 100 * time.Millisecond},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(connectionWindowBytes),
		grpc.WithDefaultCallOptions(
			grpc.WaitForReady(true),
			grpc.MaxCallRecvMsgSize(MaxMessageBytes),
			grpc.MaxCallSendMsgSize(MaxMessageBytes),
		),
	}, options...)...)
}
