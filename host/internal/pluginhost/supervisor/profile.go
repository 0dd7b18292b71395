package supervisor

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Profile writes a profile of the named plugin's current process. Its errors are gRPC statuses.
func (s *Supervisor) Profile(
	ctx context.Context, name string, request *bulkheadv1.ProfileRequest, out io.Writer,
) error {
	for _, slot := range s.allSlots() {
		if slot.name != name {
			continue
		}
		if _, process := slot.snapshot(); process != nil {
			return process.profile(ctx, request, out)
		}
		return status.Errorf(codes.Unavailable, "plugin %q is not running", name)
	}
	return status.Errorf(codes.NotFound, "there is no plugin called %q", name)
}

func (p *process) profile(ctx context.Context, request *bulkheadv1.ProfileRequest, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := p.lifecycle.Profile(ctx, request)
	for err == nil {
		var piece *bulkheadv1.ProfileResponse
		if piece, err = stream.Recv(); err == nil {
			_, err = out.Write(piece.GetData())
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
