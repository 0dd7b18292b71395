package pluginruntime

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/go-hclog"
)

// These bound ServeListener's waits: for calls in flight, and for clients to read how their streams ended.
const (
	listenerDrainTimeout = 10 * time.Second
	listenerFlushTimeout = time.Second
)

// ServeListener serves a contract from this process. When ctx ends it drains as a plugin does,
// closes the listener and returns.
func ServeListener[Service any](
	ctx context.Context, listener net.Listener, contract Contract[Service], service Service,
) error {
	gate := newGate[Service](hclog.NewNullLogger())
	gate.open(service)
	server := newServer(gate)
	contract.Register(server, gate)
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
	err := gate.drain(ctx)
	defer time.AfterFunc(listenerFlushTimeout, server.Stop).Stop()
	server.GracefulStop()
	return err
}
