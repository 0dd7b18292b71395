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

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

const profilePieceBytes = 64 << 10

func (l *lifecycle[C, S]) Profile(request *pb.ProfileRequest, stream pb.LifecycleService_ProfileServer) error {
	out := bufio.NewWriterSize(profileWriter{stream}, profilePieceBytes)
	if err := writeProfile(stream.Context(), out, request); err != nil {
		return err
	}
	return out.Flush()
}

func writeProfile(ctx context.Context, out io.Writer, request *pb.ProfileRequest) error {
	if request.GetCollect() {
		runtime.GC()
	}
	start, stop := pprof.StartCPUProfile, pprof.StopCPUProfile
	name := request.GetName()
	switch name {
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
	<-recording.Done()
	if !errors.Is(recording.Err(), context.DeadlineExceeded) {
		return recording.Err()
	}
	return nil
}

type profileWriter struct {
	stream pb.LifecycleService_ProfileServer
}

func (w profileWriter) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, profilePieceBytes) {
		if err := w.stream.Send(&pb.ProfileResponse{Data: piece}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
