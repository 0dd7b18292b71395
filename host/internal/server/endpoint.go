package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	maxHeaderBytes    = 1 << 20
	readHeaderTimeout = 32 * time.Second
	idleTimeout       = 90 * time.Second
	// One connection carries all of a controller's watches, so this is well above HTTP/2's usual 100.
	maxStreamsPerConnection = 1000
	// Most objects fit one frame and one window of this size.
	streamBufferBytes = 256 << 10
	// The most request bytes that one connection may have waiting; net/http wants it under 4 MiB.
	connectionBufferBytes = 4<<20 - 1
	// A connection counts as idle just before its last bytes are flushed.
	flushGrace = 50 * time.Millisecond
)

// listen binds the outside address. It returns that address with the port that was bound, and the
// host as it was written, since that is the name which the serving certificate carries.
func listen(address string) (net.Listener, string, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, "", fmt.Errorf("address %s is already in use; stop what listens there, or choose another with --listen", address)
	}
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	host, _, _ := net.SplitHostPort(address) // Listen has just parsed it.
	return listener, net.JoinHostPort(cmp.Or(host, "0.0.0.0"), strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), nil
}

// endpoint is an HTTP server on one listener. It knows which connections are busy, because
// http.Server.Shutdown alone polls, and gives an idle HTTP/2 client a whole second to hang up.
type endpoint struct {
	server *http.Server

	mutex sync.Mutex
	busy  map[net.Conn]struct{}
	// quiet is signalled whenever busy becomes empty.
	quiet chan struct{}
}

// newEndpoint serves plain HTTP if tlsConfig is nil.
func newEndpoint(handler http.Handler, tlsConfig *tls.Config, logger hclog.Logger) *endpoint {
	e := &endpoint{busy: map[net.Conn]struct{}{}, quiet: make(chan struct{}, 1)}
	e.server = &http.Server{
		Handler:           handler,
		TLSConfig:         tlsConfig,
		Protocols:         new(http.Protocols),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: readHeaderTimeout,
		IdleTimeout:       idleTimeout,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreamsPerConnection,
			MaxReadFrameSize:              streamBufferBytes,
			MaxReceiveBufferPerStream:     streamBufferBytes,
			MaxReceiveBufferPerConnection: connectionBufferBytes,
			// A stream's own deadline can't end a write while the whole connection is stuck.
			WriteByteTimeout: idleTimeout,
		},
		ConnState: e.track,
		ErrorLog:  newConnectionLog(logger),
	}
	e.server.Protocols.SetHTTP1(true)
	e.server.Protocols.SetHTTP2(tlsConfig != nil)
	e.server.Protocols.SetUnencryptedHTTP2(tlsConfig == nil)
	return e
}

// serve returns when the endpoint has been stopped, or after telling fail why it can't go on.
func (e *endpoint) serve(listener net.Listener, fail context.CancelCauseFunc) {
	var err error
	if e.server.Protocols.HTTP2() {
		err = e.server.ServeTLS(listener, "", "")
	} else {
		err = e.server.Serve(listener)
	}
	if !errors.Is(err, http.ErrServerClosed) {
		fail(fmt.Errorf("serving on %s: %w", listener.Addr(), err))
	}
}

func (e *endpoint) track(connection net.Conn, state http.ConnState) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if state == http.StateActive {
		e.busy[connection] = struct{}{}
		return
	}
	delete(e.busy, connection)
	if len(e.busy) == 0 {
		select {
		case e.quiet <- struct{}{}:
		default:
		}
	}
}

func (e *endpoint) isBusy() bool {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return len(e.busy) > 0
}

// stop refuses new connections, lets responses finish until ctx ends, and closes what is left.
func (e *endpoint) stop(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for e.isBusy() && ctx.Err() == nil {
			select {
			case <-e.quiet:
			case <-ctx.Done():
			}
		}
		if !e.server.Protocols.HTTP2() {
			return // The internal socket's clients stop next, and need no last bytes.
		}
		select {
		case <-time.After(flushGrace):
		case <-ctx.Done():
		}
	}()
	_ = e.server.Shutdown(ctx) // Its only failure is that connections remain.
	_ = e.server.Close()
}
