package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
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

// Grace is how long a client has to take the end of its watch at a stop.
const Grace = 300 * time.Millisecond

// Endpoint is an HTTP server on one listener. It knows which connections are busy, because
// http.Server.Shutdown alone polls, and gives an idle HTTP/2 client a whole second to hang up.
type Endpoint struct {
	server *http.Server
	logger hclog.Logger
	// open has each *peerConn as a key.
	open sync.Map

	mutex sync.Mutex
	busy  map[net.Conn]struct{}
	// quiet is signalled whenever busy becomes empty.
	quiet chan struct{}
}

// NewEndpoint serves plain HTTP if tlsConfig is nil. Otherwise each handshake calls that.
func NewEndpoint(handler http.Handler, tlsConfig func() *tls.Config, logger hclog.Logger) *Endpoint {
	e := &Endpoint{logger: logger, busy: map[net.Conn]struct{}{}, quiet: make(chan struct{}, 1)}
	e.server = &http.Server{
		Handler:           growStack(handler),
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
		ConnContext: withPeer,
		ConnState:   e.track,
		ErrorLog:    newConnectionLog(logger),
	}
	if tlsConfig != nil {
		forClient := func(*tls.ClientHelloInfo) (*tls.Config, error) { return tlsConfig(), nil }
		e.server.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: forClient}
	}
	e.server.Protocols.SetHTTP1(true)
	e.server.Protocols.SetHTTP2(tlsConfig != nil)
	e.server.Protocols.SetUnencryptedHTTP2(tlsConfig == nil)
	return e
}

// Serve returns when the endpoint has been stopped or the listener closed, or after telling fail why it
// can't go on.
func (e *Endpoint) Serve(listener net.Listener, fail context.CancelCauseFunc) {
	var err error
	if e.server.Protocols.HTTP2() {
		err = e.server.ServeTLS(peers{listener, &e.open}, "", "")
	} else {
		err = e.server.Serve(listener)
	}
	if !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
		fail(fmt.Errorf("serving on %s: %w", listener.Addr(), err))
	}
}

func (e *Endpoint) track(connection net.Conn, state http.ConnState) {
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

func (e *Endpoint) isBusy() bool {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return len(e.busy) > 0
}

// Stop refuses new connections, lets responses finish until cutOff, and closes what is left.
func (e *Endpoint) Stop(cutOff time.Time) {
	ctx, cancel := context.WithDeadline(context.Background(), cutOff)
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
		retry.Sleep(ctx, flushGrace)
	}()
	_ = e.server.Shutdown(ctx) // Its only failure is that connections remain.
	_ = e.server.Close()
}
