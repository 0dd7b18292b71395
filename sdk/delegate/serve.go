package delegate

import (
	"context"
	"net"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Contract is the name under which a plugin declares that it serves this contract.
const Contract = "delegate"

var contract = pluginruntime.Contract[Delegate]{
	Name: Contract,
	Register: func(registrar grpc.ServiceRegistrar, gate *pluginruntime.Gate[Delegate]) {
		pb.RegisterDelegateServiceServer(registrar, &server{gate: gate})
	},
}

// Serve runs a delegate plugin until the host ends it, and never returns. It is all that the
// plugin's main function calls.
func Serve[Config any](definition plugin.Definition[Config, Delegate]) {
	pluginruntime.Serve(definition, contract)
}

// ServeListener serves a delegate from this process, as a test may want to. When ctx ends it
// drains as a plugin does, closes the listener and returns.
func ServeListener(ctx context.Context, listener net.Listener, delegate Delegate) error {
	return pluginruntime.ServeListener(ctx, listener, contract, delegate)
}
