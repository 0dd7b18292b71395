// Package streams is what contracts share for streams of their own: ranges, sent as pages that a
// client can continue after, and watches, sent as pieces that it joins into whole revisions.
// Neither side reads ahead, so gRPC's flow control holds back a sender whose reader is slow.
package streams

import (
	"context"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
)

// runs cuts items into runs that each fill one message, and yields each with what follows it.
func runs[T any](items []T, size func(T) int) iter.Seq2[[]T, []T] {
	const itemOverhead = 32
	return func(yield func(run, following []T) bool) {
		for len(items) > 0 {
			count := 0
			for bytes := 0; count < len(items) && bytes < link.BatchBytes; count++ {
				bytes += size(items[count]) + itemOverhead
			}
			if !yield(items[:count], items[count:]) {
				return
			}
			items = items[count:]
		}
	}
}

// Pager sends a range in messages of bounded size. It stays one message behind, so that the last
// items travel with the mark that ends the range: a client is never left with all the items that
// it asked for, but no end.
type Pager[T any] struct {
	Size func(T) int
	// Send sends a message that is not the last.
	Send func([]T) error

	held []T
}

// Add takes the next items.
func (p *Pager[T]) Add(items []T) error {
	for run := range runs(items, p.Size) {
		if p.held != nil {
			if err := p.Send(p.held); err != nil {
				return err
			}
		}
		p.held = run
	}
	return nil
}

// Last returns the items of the last message.
func (p *Pager[T]) Last() []T { return p.held }

// Read passes each message of a range to take, until that reports the last or fails. When the
// process goes away it calls open again, which must ask for what take has not seen yet.
func Read[M any](ctx context.Context, l *link.Link,
	open func(context.Context, grpc.ClientConnInterface) (grpc.ServerStreamingClient[M], error),
	take func(*M) (last bool, err error),
) error {
	var taken error // kept from the link, which would repeat after some of take's errors
	err := l.Do(ctx, func(conn *link.Conn) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := open(ctx, conn)
		if errors.Is(err, io.EOF) { // the stream broke as the request was sent
			return status.Error(codes.Unavailable, "the plugin closed the connection")
		}
		if err != nil {
			return err
		}
		for last := false; !last && taken == nil; {
			message, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return errors.New("the plugin ended a range before its last page")
			}
			if err != nil {
				return err
			}
			last, taken = take(message)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return taken
}
