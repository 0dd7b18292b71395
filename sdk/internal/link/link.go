// Package link keeps a client connected to whichever process serves a plugin's stable socket.
//
// A gRPC channel that reconnects by itself is not enough: a draining process keeps its connection
// open to finish its work, while new work must already go to its successor. So each Conn is one
// socket connection that is never redialled, and it stays open until its last user is done.
package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// BatchBytes is the size at which senders start a new message.
const BatchBytes = 512 << 10

const (
	minBackoff = 2 * time.Millisecond
	maxBackoff = 100 * time.Millisecond

	// Fixed windows spare the pings with which gRPC sizes its own. A stream's window is also the
	// most that a stream nobody reads can hold.
	streamWindow = 2 << 20
	connWindow   = 16 << 20
)

var (
	// ErrUnreachable is wrapped, with the reason, when waiting for the plugin was given up.
	ErrUnreachable = errors.New("no answer from the plugin")

	errClosed = fmt.Errorf("%w: the client is closed", ErrUnreachable)
)

// BothWays describes a bidirectional stream to Conn.NewStream.
var BothWays = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

// Link hands out connections to one socket path. It dials only when one is wanted.
type Link struct {
	path  string
	ctx   context.Context
	close context.CancelFunc
	// failFast links fail an attempt that others would repeat.
	failFast bool

	mu      sync.Mutex
	current *Conn
	open    map[*Conn]struct{}
	dialed  chan struct{} // non-nil while a dial is under way, and closed when it ends
	// pause precedes the next dial. It is 0 for the first, and after a process that did some work.
	pause   time.Duration
	backoff retry.Backoff
}

// New returns a link to the Unix socket at path.
func New(path string) *Link {
	ctx, cancel := context.WithCancel(context.Background())
	return &Link{
		path: path, ctx: ctx, close: cancel, open: map[*Conn]struct{}{},
		backoff: retry.Backoff{First: minBackoff, Max: maxBackoff},
	}
}

// NewFailFast returns a link whose Do fails with ErrUnreachable instead of trying again, for
// callers that have somewhere else to turn.
func NewFailFast(path string) *Link {
	l := New(path)
	l.failFast = true
	return l
}

// Close breaks every connection and fails all who wait for one.
func (l *Link) Close() {
	l.close()
	l.mu.Lock()
	open := l.open
	l.open, l.current = nil, nil
	l.mu.Unlock()
	for conn := range open {
		_ = conn.Close() // fails only if already closed
	}
}

// Do runs attempt, and runs it again on a new connection whenever it fails because the process
// died or is not serving. An attempt that uses conn after returning must Hold it.
func (l *Link) Do(ctx context.Context, attempt func(conn *Conn) error) error {
	for {
		conn, err := l.acquire(ctx)
		if err != nil {
			return err
		}
		err = attempt(conn)
		_, fromGRPC := err.(interface{ GRPCStatus() *status.Status }) // A wrapped status is the attempt's own result.
		switch {
		case !fromGRPC:
			conn.Served()
		case ctx.Err() != nil:
			err = l.GaveUp(ctx)
		case status.Code(err) == codes.DeadlineExceeded: // the server's timer beat ours
			err = fmt.Errorf("%w: %w", ErrUnreachable, context.DeadlineExceeded)
		case processGone(err) && l.failFast:
			conn.Retire()
			err = fmt.Errorf("%w at %s: %s", ErrUnreachable, l.path, err.Error())
		case processGone(err):
			conn.Retire()
			conn.Release()
			continue
		}
		conn.Release()
		return err
	}
}

// GaveUp returns the error for a wait that ended with ctx.
func (l *Link) GaveUp(ctx context.Context) error {
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, l.path, ctx.Err())
}

func processGone(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.Canceled
}

func (l *Link) acquire(ctx context.Context) (*Conn, error) {
	for {
		if ctx.Err() != nil {
			return nil, l.GaveUp(ctx)
		}
		l.mu.Lock()
		if l.ctx.Err() != nil {
			l.mu.Unlock()
			return nil, errClosed
		}
		if conn := l.current; conn != nil {
			conn.users++
			l.mu.Unlock()
			return conn, nil
		}
		if l.dialed == nil {
			l.dialed = make(chan struct{})
			go l.dial(l.pause)
		}
		dialed := l.dialed
		l.mu.Unlock()
		select {
		case <-dialed:
		case <-ctx.Done():
		}
	}
}

// dial makes one new connection on behalf of all who wait. Its first use shows whether it works.
func (l *Link) dial(pause time.Duration) {
	retry.Sleep(l.ctx, pause)
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.dialed)
	l.dialed = nil
	l.pause = l.backoff.Next()
	if l.ctx.Err() == nil {
		l.current = l.connect()
		l.open[l.current] = struct{}{}
	}
}

func (l *Link) connect() *Conn {
	var used atomic.Bool
	dialOnce := func(ctx context.Context, _ string) (net.Conn, error) {
		if used.Swap(true) {
			return nil, errors.New("the plugin closed the connection")
		}
		return new(net.Dialer).DialContext(ctx, "unix", l.path)
	}
	channel, err := grpc.NewClient("passthrough:///plugin",
		grpc.WithContextDialer(dialOnce),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithIdleTimeout(0),
		// gRPC still repeats a call that no handler has seen. Streams on which the server speaks first
		// are past that before they carry anything.
		grpc.WithDisableRetry(),
		grpc.WithMaxHeaderListSize(pluginruntime.MaxStatusBytes),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(pluginruntime.MaxMessageBytes)))
	if err != nil {
		panic(err) // the target and the options are constants
	}
	return &Conn{ClientConn: channel, link: l}
}

// Conn is a connection to one process.
type Conn struct {
	*grpc.ClientConn
	link   *Link
	users  int // guarded by link.mu
	served atomic.Bool
}

// Served records that the process did some work, so that its successor is dialled without delay.
func (c *Conn) Served() { c.served.Store(true) }

// Hold keeps the connection open until a matching Release.
func (c *Conn) Hold() {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	c.users++
}

// Retire sends new work to a new connection. Only a holder may call it.
func (c *Conn) Retire() {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if c.link.current != c {
		return
	}
	c.link.current = nil
	if c.served.Load() {
		c.link.pause = 0
		c.link.backoff.Reset()
	}
}

// Release undoes one Hold.
func (c *Conn) Release() {
	c.link.mu.Lock()
	c.users--
	unused := c.users == 0 && c.link.current != c
	if unused {
		delete(c.link.open, c)
	}
	c.link.mu.Unlock()
	if unused {
		_ = c.Close() // fails only if the link closed it first
	}
}
