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
	Register: func(registrar grpc.ServiceRegistrar, slot *pluginruntime.Slot[Cache]) {
		pb.RegisterCacheServiceServer(registrar, &server{slot: slot})
	},
}

// Serve runs a cache plugin until the host ends it, and never returns. Start should not wait for
// the cache to warm: until it has, calls fail with ErrNotHeld and the host reads storage.
func Serve[Config any](definition plugin.Definition[Config, Cache]) {
	pluginruntime.Serve(definition, contract)
}

// ServeListener serves a cache to Dial's clients from this process, as a test may want to. When ctx
// ends it breaks off all calls, closes the listener and returns.
func ServeListener(ctx context.Context, listener net.Listener, cache Cache) error {
	server, _ := pluginruntime.NewTestServer(contract, cache)
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
