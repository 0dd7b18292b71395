package pluginruntime

import "google.golang.org/grpc"

const (
	// MaxMessageBytes bounds a message in either direction.
	MaxMessageBytes = 64 << 20

	// Fixed windows turn off gRPC's bandwidth probing, whose pings only cost CPU on a local socket.
	// A stalled stream fills only its own: gRPC renews the connection's as data arrives, read or not.
	streamWindowBytes     = 4 << 20
	connectionWindowBytes = 64 << 20

	// MaxStatusBytes bounds a call's status, which travels as a header and may quote a plugin's long
	// error. gRPC's own default is about to fall to 8 KiB.
	MaxStatusBytes = 16 << 20

	// streamWorkers are goroutines that keep their grown stacks from one call to the next.
	streamWorkers = 16
)

func newServer[Service any](gate *Gate[Service]) *grpc.Server {
	return grpc.NewServer(
		grpc.MaxRecvMsgSize(MaxMessageBytes),
		grpc.MaxSendMsgSize(MaxMessageBytes),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connectionWindowBytes),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.UnaryInterceptor(gate.admitUnary),
		grpc.StreamInterceptor(gate.admitStream),
	)
}
