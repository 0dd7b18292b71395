package pluginruntime

import (
	"context"
	"net"
	"time"
)

// These bound ServeListener's waits: for calls in flight, and for clients to read how their streams ended.
const (
	listenerDrainTimeout = 10 * time.Second
	listenerFlushTimeout = time.Second
)

// ServeListener serves a contract from this process. When ctx ends it drains as a plugin does,
// closes the listener and returns.
func ServeListener[Service any](ctx context.Context, listener net.Listener, contract Contract[Service], service Service) error {
	server, drain := NewTestServer(contract, service)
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
