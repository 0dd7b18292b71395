package streams

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
)

// Piece is one message of a watch.
type Piece[E any] struct {
	Events []E
	// Revision is the revision that is complete with this piece, or 0 if it ends inside one.
	Revision int64
	// Err is the plugin's own reason to end the watch.
	Err error
}

// SendBatch sends events, which are complete up to revision, in pieces of bounded size.
func SendBatch[E any](events []E, revision int64, size func(E) int, revisionOf func(E) int64, send func(Piece[E]) error) error {
	if len(events) == 0 {
		return send(Piece[E]{Revision: revision})
	}
	for run, rest := range runs(events, size) {
		piece := Piece[E]{Events: run}
		if last := revisionOf(run[len(run)-1]); len(rest) == 0 {
			piece.Revision = revision
		} else if revisionOf(rest[0]) != last {
			piece.Revision = last
		}
		if err := send(piece); err != nil {
			return err
		}
	}
	return nil
}

// WatchStream is the client's end of a contract's watch. Its first piece accepts or refuses it.
type WatchStream[E any] interface {
	Recv() (Piece[E], error)
	RequestProgress(revisions []int64) error
}

// OpenWatch starts a stream of the events that follow a revision.
type OpenWatch[E any] func(ctx context.Context, conn grpc.ClientConnInterface, after int64) (WatchStream[E], error)

// Watcher reads whole revisions. It follows a drain to the next process, but reports a death.
type Watcher[E any] struct {
	link   *link.Link
	open   OpenWatch[E]
	ctx    context.Context
	cancel context.CancelFunc

	// These belong to the goroutine that calls Next.
	stream    WatchStream[E]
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
func Watch[E any](ctx context.Context, l *link.Link, after int64, open OpenWatch[E]) (*Watcher[E], error) {
	w := &Watcher[E]{link: l, open: open, after: after, asked: make(chan struct{}, 1)}
	w.ctx, w.cancel = context.WithCancel(ctx)
	if err := w.connect(); err != nil {
		w.cancel()
		return nil, err
	}
	return w, nil
}

func (w *Watcher[E]) connect() error {
	return w.link.Do(w.ctx, func(conn *link.Conn) error {
		ctx, hangUp := context.WithCancel(w.ctx)
		stream, err := w.open(ctx, conn, w.after)
		if err == nil {
			var first Piece[E]
			if first, err = stream.Recv(); err == nil {
				err = first.Err
			}
		}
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
func (w *Watcher[E]) forwardRequests(ctx context.Context, stream WatchStream[E]) {
	w.mu.Lock()
	revisions := slices.Clone(w.wanted)
	w.unsent = nil
	w.mu.Unlock()
	for {
		if len(revisions) > 0 {
			_ = stream.RequestProgress(revisions) // a broken stream shows in Recv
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
func (w *Watcher[E]) Next() ([]E, int64, error) {
	var events []E
	for w.err == nil {
		piece, err := w.stream.Recv()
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
			if events == nil {
				events = piece.Events
			} else {
				events = append(events, piece.Events...)
			}
			if piece.Revision != 0 {
				w.advance(piece.Revision)
				return events, piece.Revision, nil
			}
		}
	}
	w.cancel()
	return nil, 0, w.err
}

func (w *Watcher[E]) advance(revision int64) {
	w.after = revision
	w.mu.Lock()
	defer w.mu.Unlock()
	w.delivered = revision
	w.wanted = slices.DeleteFunc(w.wanted, func(wanted int64) bool { return wanted <= revision })
}

// RequestProgress asks for a result of Next that completes revision. It does not block. Requests
// are not merged into the highest, which might lie in the future and hold up the others.
func (w *Watcher[E]) RequestProgress(revision int64) {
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
func (w *Watcher[E]) Close() { w.cancel() }
