package storage

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/harness"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// These bound ServeListener's waits: for calls in flight, and for clients to read how their streams ended.
const (
	listenerDrainTimeout = 10 * time.Second
	listenerFlushTimeout = time.Second
)

var contract = harness.Contract[Store]{
	Name: "storage",
	Register: func(registrar grpc.ServiceRegistrar, slot *harness.Slot[Store]) {
		pb.RegisterStorageServiceServer(registrar, &server{slot: slot})
	},
}

// Serve runs a storage plugin until the host ends it, and never returns. It is all that the
// plugin's main function calls.
//
// Requests that break the contract are refused with ErrInvalid before they reach the Store. A drain
// waits for calls in flight, but only cancels ranges and watches, which may thus outlast Stop.
func Serve[Config any](definition plugin.Definition[Config, Store]) {
	harness.Serve(definition, contract)
}

// ServeListener serves a store to Dial's clients from this process, as a test may want to. When ctx
// ends it drains as a plugin does, closes the listener and returns.
func ServeListener(ctx context.Context, listener net.Listener, store Store) error {
	server, drain := harness.NewTestServer(contract, store)
	defer server.Stop()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listenerDrainTimeout)
	defer cancel()
	err := drain(ctx)
	defer time.AfterFunc(listenerFlushTimeout, server.Stop).Stop()
	server.GracefulStop()
	return err
}
