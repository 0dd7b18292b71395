package cache

import (
	"context"
	"net"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Contract is the name under which a cache plugin describes itself to the host.
const Contract = "cache"

var contract = pluginruntime.Contract[Cache]{
	Name: Contract,
	Register: func(registrar grpc.ServiceRegistrar, gate *pluginruntime.Gate[Cache]) {
		pb.RegisterCacheServiceServer(registrar, &server{gate: gate})
	},
}

// Serve runs a cache plugin until the host ends it, and never returns. Start should not wait for
// the cache to warm: until it has, calls fail with ErrNotHeld and the host reads storage.
func Serve[Config any](definition plugin.Definition[Config, Cache]) {
	pluginruntime.Serve(definition, contract)
}

// ServeListener serves a cache from this process, as a test may want to. When ctx ends it
// drains as a plugin does, closes the listener and returns.
func ServeListener(ctx context.Context, listener net.Listener, cache Cache) error {
	return pluginruntime.ServeListener(ctx, listener, contract, cache)
}
