package pluginruntime

import (
	"bufio"
	"context"
	"errors"
	"io"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

const profilePieceBytes = 64 << 10

func (l *lifecycle[Config, Service]) Profile(request *bulkheadv1.ProfileRequest, stream grpc.ServerStreamingServer[bulkheadv1.ProfileResponse]) error {
	out := bufio.NewWriterSize(profileWriter{stream}, profilePieceBytes)
	if err := writeProfile(stream.Context(), out, request); err != nil {
		return err
	}
	return out.Flush()
}

func writeProfile(ctx context.Context, out io.Writer, request *bulkheadv1.ProfileRequest) error {
	if request.GetCollect() {
		runtime.GC()
	}
	start, stop := pprof.StartCPUProfile, pprof.StopCPUProfile
	switch name := request.GetName(); name {
	case "profile":
	case "trace":
		start, stop = trace.Start, trace.Stop
	default:
		if profile := pprof.Lookup(name); profile != nil {
			return profile.WriteTo(out, int(request.GetDebug()))
		}
		return status.Errorf(codes.NotFound, "there is no profile called %q", name)
	}
	if err := start(out); err != nil {
		return status.Error(codes.Aborted, err.Error())
	}
	defer stop()
	recording, cancel := context.WithTimeout(ctx, time.Duration(request.GetDurationNanos()))
	defer cancel()
	if <-recording.Done(); !errors.Is(recording.Err(), context.DeadlineExceeded) {
		return recording.Err()
	}
	return nil
}

type profileWriter struct {
	stream grpc.ServerStreamingServer[bulkheadv1.ProfileResponse]
}

func (w profileWriter) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, profilePieceBytes) {
		if err := w.stream.Send(&bulkheadv1.ProfileResponse{Data: piece}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
