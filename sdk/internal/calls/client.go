// Package calls carries many small concurrent calls over one bidirectional stream, which costs a
// fraction of a gRPC call each. Each contract has its own messages: Q is a call and A an answer.
//
// The server speaks first, so that nothing is sent to a process that is not serving. It answers
// every call exactly once. When it drains it says so; the client then makes its new calls
// elsewhere, and closes the stream after the last answer.
package calls

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
)

var (
	// ErrInDoubt is wrapped when a call that must not be repeated was sent and not answered.
	ErrInDoubt = errors.New("sent but not answered")

	errUnsent = errors.New("not sent")
)

// Call is one call to make.
type Call[Q any] struct {
	Message Q
	// Size is roughly the message's size in bytes.
	Size int
	// Repeatable says that running the call twice does no harm.
	Repeatable bool
}

// Client makes calls to whichever process serves a link. Closing the link ends it.
type Client[Q Question, A Answer] struct {
	link     *link.Link
	protocol *Protocol[Q, A]

	mu     sync.Mutex
	latest atomic.Pointer[opening[Q, A]]
}

// opening is one try at getting a session. Its fields are set before ready is closed.
type opening[Q Question, A Answer] struct {
	ready   chan struct{}
	session *session[Q, A]
	err     error
}

// NewClient returns a client that opens its stream on the first call.
func NewClient[Q Question, A Answer](l *link.Link, protocol *Protocol[Q, A]) *Client[Q, A] {
	return &Client[Q, A]{link: l, protocol: protocol}
}

// Do makes the call, waiting for the plugin within ctx. Unless the error is ErrInDoubt, a call that
// fails and is not repeatable was never sent.
func (c *Client[Q, A]) Do(ctx context.Context, call Call[Q]) (A, error) {
	var none A
	var spent *opening[Q, A]
	for ctx.Err() == nil {
		current := c.after(spent)
		select {
		case <-current.ready:
		case <-ctx.Done():
			continue
		}
		if current.err != nil {
			c.latest.CompareAndSwap(current, nil)
			return none, current.err
		}
		answer, err := current.session.do(ctx, call)
		if err == nil {
			return answer, nil
		}
		if !call.Repeatable && !errors.Is(err, errUnsent) {
			// The cause is text only: a caller that saw a context's error in it would take the call for undone.
			return none, fmt.Errorf("%w: %s", ErrInDoubt, err.Error())
		}
		spent = current
	}
	return none, c.link.GaveUp(ctx)
}

// after returns the latest opening, and starts a new one if that is spent.
func (c *Client[Q, A]) after(spent *opening[Q, A]) *opening[Q, A] {
	if latest := c.latest.Load(); latest != nil && latest != spent {
		return latest
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if latest := c.latest.Load(); latest != nil && latest != spent {
		return latest
	}
	next := &opening[Q, A]{ready: make(chan struct{})}
	c.latest.Store(next)
	go func() {
		defer close(next.ready)
		next.err = c.link.Do(context.Background(), func(conn *link.Conn) (err error) {
			next.session, err = openSession(conn, c.protocol)
			return err
		})
	}()
	return next
}
