package streams

import (
	"context"

	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
)

// Serve runs the handler of a stream that its client can continue on another process. A drain ends
// the stream at once: waiting would let a client that has stopped reading hold the drain up. gRPC
// then cancels ctx and fails the handler's sends.
func Serve(ctx context.Context, draining <-chan struct{}, handle func(context.Context) error) error {
	result := make(chan error, 1)
	go func() { result <- handle(ctx) }()
	select {
	case err := <-result:
		return err
	case <-draining:
		return pluginruntime.ErrDraining
	}
}
