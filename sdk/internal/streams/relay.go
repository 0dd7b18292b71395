package streams

import (
	"slices"

	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// event and batch are the shapes of storage.Event and storage.Batch, whose package imports this one.
type (
	event = struct {
		Key              string
		Revision         int64
		Deleted          bool
		Value            []byte
		Previous         []byte
		PreviousRevision int64
	}
	batch[E any] = struct {
		Events   []E
		Revision int64
	}
)

// Source is a watcher on the plugin's side.
type Source[B any] interface {
	Next() (B, error)
	RequestProgress(revision int64)
}

// Relay accepts a watch, sends its events in pieces of bounded size, and passes on the requests for
// progress that it receives. It returns the reason why the watch ended.
func Relay[B ~batch[E], E ~event](
	source Source[B], receive func() (*pb.WatchRequest, error), send func(Piece) error,
) error {
	go func() {
		for request, err := receive(); err == nil; request, err = receive() {
			for _, revision := range request.GetProgress() {
				source.RequestProgress(revision)
			}
		}
	}()
	if err := send(Piece{}); err != nil {
		return err
	}
	for {
		next, err := source.Next()
		if err != nil {
			return err
		}
		if err := sendBatch(batch[E](next), send); err != nil {
			return err
		}
	}
}

func sendBatch[E ~event](next batch[E], send func(Piece) error) error {
	if len(next.Events) == 0 {
		return send(Piece{Revision: next.Revision})
	}
	size := func(e E) int { return len(event(e).Key) + len(event(e).Value) + len(event(e).Previous) }
	for run, following := range runs(next.Events, size) {
		piece := Piece{Events: eventsToWire(run)}
		last := event(run[len(run)-1]).Revision
		if len(following) == 0 {
			piece.Revision = next.Revision
		} else if event(following[0]).Revision != last {
			piece.Revision = last
		}
		if err := send(piece); err != nil {
			return err
		}
	}
	return nil
}

func eventsToWire[E ~event](events []E) []*pb.StorageEvent {
	block, wire := make([]pb.StorageEvent, len(events)), make([]*pb.StorageEvent, len(events))
	for i := range events {
		e, w := event(events[i]), &block[i]
		w.Key, w.Revision, w.Deleted, w.Value = []byte(e.Key), e.Revision, e.Deleted, e.Value
		w.Previous, w.PreviousRevision = e.Previous, e.PreviousRevision
		wire[i] = w
	}
	return wire
}

func appendEvents[E ~event](events []E, wire []*pb.StorageEvent) []E {
	events = slices.Grow(events, len(wire))
	for _, w := range wire {
		events = append(events, E{
			Key: string(w.GetKey()), Revision: w.GetRevision(), Deleted: w.GetDeleted(), Value: w.GetValue(),
			Previous: w.GetPrevious(), PreviousRevision: w.GetPreviousRevision(),
		})
	}
	return events
}
