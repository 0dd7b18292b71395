// Package suite is what the contracts' conformance suites share. Its tests show that each of them
// rejects broken plugins.
package suite

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Timeout turns a hang into a failure that names the call. Only a check that fails spends it.
const Timeout = time.Minute

// Case is one check in progress.
type Case struct {
	*testing.T
	// Ctx ends after Timeout.
	Ctx context.Context
}

// Begin starts a check's clock.
func Begin(t *testing.T) Case {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	return Case{t, ctx}
}

// Must ends the check on an error.
func (c Case) Must(err error) {
	c.Helper()
	Must(c, err)
}

// Concurrently calls do for each number below count. Each of the workers stops at its first error.
func Concurrently(workers, count int, do func(i int) error) error {
	failures := make([]error, workers)
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			for i := worker; i < count && failures[worker] == nil; i += workers {
				failures[worker] = do(i)
			}
		})
	}
	group.Wait()
	return errors.Join(failures...)
}

// SameItem takes a nil value and an empty one for the same.
func SameItem(a, b storage.Item) bool {
	return a.Key == b.Key && a.Revision == b.Revision && bytes.Equal(a.Value, b.Value)
}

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
