package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Piece is one message of a watch.
type Piece struct {
	Events []*pb.StorageEvent
	// Revision is the revision that is complete with this piece, or 0 if it ends inside one.
	Revision int64
	// Err is the plugin's own reason to end the watch.
	Err error
}

// Protocol is a contract's watch. The first piece of a stream accepts or refuses it.
type Protocol struct {
	Method string
	// Request puts a request in the contract's own message.
	Request func(*pb.WatchRequest) any
	Receive func(grpc.ClientStream) (Piece, error)
	// Explain puts a failure to reach the plugin in the contract's terms.
	Explain func(error) error
}

// Watcher reads whole revisions. It follows a drain to the next process, but reports a death.
type Watcher[B ~batch[E], E ~event] struct {
	link     *link.Link
	protocol Protocol
	span     *pb.StorageSpan
	ctx      context.Context
	cancel   context.CancelFunc

	// These belong to the goroutine that calls Next.
	stream    grpc.ClientStream
	conn      *link.Conn
	hangUp    context.CancelFunc
	forwarded chan struct{} // closed when the stream's requests are no longer forwarded
	after     int64
	err       error

	asked     chan struct{}
	mu        sync.Mutex
	delivered int64
	wanted    []int64 // sorted, and all above delivered
	unsent    []int64
}

// Watch starts a watch, waiting for the plugin within ctx. The watch ends with ctx.
func Watch[B ~batch[E], E ~event](
	ctx context.Context, l *link.Link, protocol Protocol, span *pb.StorageSpan, after int64,
) (*Watcher[B, E], error) {
	w := &Watcher[B, E]{link: l, protocol: protocol, span: span, after: after, asked: make(chan struct{}, 1)}
	w.ctx, w.cancel = context.WithCancel(ctx)
	if err := w.connect(); err != nil {
		w.cancel()
		return nil, protocol.Explain(err)
	}
	return w, nil
}

func (w *Watcher[B, E]) open(ctx context.Context, conn *link.Conn) (grpc.ClientStream, error) {
	stream, err := conn.NewStream(ctx, link.BothWays, w.protocol.Method)
	if err != nil {
		return nil, err
	}
	err = stream.SendMsg(w.protocol.Request(&pb.WatchRequest{Span: w.span, After: w.after}))
	if err != nil && !errors.Is(err, io.EOF) { // That stands for a status which Receive will return.
		return nil, err
	}
	first, err := w.protocol.Receive(stream)
	return stream, cmp.Or(err, first.Err)
}

func (w *Watcher[B, E]) connect() error {
	return w.link.Do(w.ctx, func(conn *link.Conn) error {
		ctx, hangUp := context.WithCancel(w.ctx)
		stream, err := w.open(ctx, conn)
		if err != nil {
			hangUp()
			return err
		}
		forwarded := make(chan struct{})
		w.stream, w.conn, w.hangUp, w.forwarded = stream, conn, hangUp, forwarded
		conn.Hold()
		go func() {
			defer close(forwarded)
			defer conn.Release()
			w.forwardRequests(ctx, stream)
		}()
		return nil
	})
}

// forwardRequests sends each wanted revision once on a stream, until that ends.
func (w *Watcher[B, E]) forwardRequests(ctx context.Context, stream grpc.ClientStream) {
	w.mu.Lock()
	revisions := slices.Clone(w.wanted)
	w.unsent = nil
	w.mu.Unlock()
	for {
		if len(revisions) > 0 {
			_ = stream.SendMsg(w.protocol.Request(&pb.WatchRequest{Progress: revisions})) // Next sees a broken stream.
		}
		select {
		case <-w.asked:
		case <-ctx.Done():
			return
		}
		w.mu.Lock()
		revisions, w.unsent = w.unsent, nil
		w.mu.Unlock()
	}
}

// Next returns the events of zero or more whole revisions, and the revision that they complete.
// Any error is final.
func (w *Watcher[B, E]) Next() (B, error) {
	var events []E
	for w.err == nil {
		piece, err := w.protocol.Receive(w.stream)
		switch {
		case w.ctx.Err() != nil:
			w.err = w.ctx.Err()
		case pluginruntime.Refused(err):
			w.conn.Retire()
			w.hangUp()
			<-w.forwarded
			events, w.err = nil, w.connect()
		case err != nil:
			w.err = fmt.Errorf("%w: the watch broke: %s", link.ErrUnreachable, err.Error())
		case piece.Err != nil:
			w.err = piece.Err
		default:
			events = appendEvents(events, piece.Events)
			if piece.Revision != 0 {
				w.advance(piece.Revision)
				return B{Events: events, Revision: piece.Revision}, nil
			}
		}
	}
	w.cancel()
	return B{}, w.protocol.Explain(w.err)
}

func (w *Watcher[B, E]) advance(revision int64) {
	w.after = revision
	w.mu.Lock()
	defer w.mu.Unlock()
	w.delivered = revision
	w.wanted = slices.DeleteFunc(w.wanted, func(wanted int64) bool { return wanted <= revision })
}

// RequestProgress asks for a result of Next that completes revision. It does not block. Requests
// are not merged into the highest, which might lie in the future and hold up the others.
func (w *Watcher[B, E]) RequestProgress(revision int64) {
	revision = max(revision, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	i, known := slices.BinarySearch(w.wanted, revision)
	if known || revision <= w.delivered || w.ctx.Err() != nil {
		return
	}
	w.wanted = slices.Insert(w.wanted, i, revision)
	w.unsent = append(w.unsent, revision)
	select {
	case w.asked <- struct{}{}:
	default:
	}
}

// Close ends the watch and unblocks Next.
func (w *Watcher[B, E]) Close() { w.cancel() }
