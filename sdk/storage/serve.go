package storage

import (
	"context"
	"net"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Contract is the name under which a plugin declares that it serves this contract.
const Contract = "storage"

var contract = pluginruntime.Contract[Store]{
	Name: Contract,
	Register: func(registrar grpc.ServiceRegistrar, gate *pluginruntime.Gate[Store]) {
		pb.RegisterStorageServiceServer(registrar, &server{gate: gate})
	},
}

// Serve runs a storage plugin until the host ends it, and never returns. It is all that the
// plugin's main function calls.
//
// Requests that break the contract are refused with ErrInvalid before they reach the Store. A drain
// waits for calls in flight, but only cancels ranges and watches, which may thus outlast Stop.
func Serve[Config any](definition plugin.Definition[Config, Store]) {
	pluginruntime.Serve(definition, contract)
}

// ServeListener serves a store to Dial's clients from this process, as a test may want to. When ctx
// ends it drains as a plugin does, closes the listener and returns.
func ServeListener(ctx context.Context, listener net.Listener, store Store) error {
	return pluginruntime.ServeListener(ctx, listener, contract, store)
}
