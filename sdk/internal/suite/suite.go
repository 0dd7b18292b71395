// Package suite is what the contracts' conformance suites share. Its tests show that each of them
// rejects broken plugins.
package suite

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// Serve calls a contract's ServeListener on a new socket, until the test ends or drain is called.
func Serve[Service any](
	t testing.TB, serve func(context.Context, net.Listener, Service) error, service Service,
) (socket string, drain func() error) {
	t.Helper()
	dir, err := os.MkdirTemp("", "suite") // t.TempDir can be too long for a socket.
	Must(t, err)
	socket = filepath.Join(dir, "socket")
	listener, err := net.Listen("unix", socket)
	Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- serve(ctx, listener, service) }()
	drain = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	t.Cleanup(func() { Must(t, errors.Join(drain(), os.RemoveAll(dir))) })
	return socket, drain
}

// Dial returns a client that is closed when the test ends.
func Dial[Client interface{ Close() error }](t testing.TB, dial func(string) (Client, error), socket string) Client {
	t.Helper()
	client, err := dial(socket)
	Must(t, err)
	t.Cleanup(func() { Must(t, client.Close()) })
	return client
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
