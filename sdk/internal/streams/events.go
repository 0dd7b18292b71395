package streams

import pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"

// event is the shape of storage.Event, whose package imports this one.
type event = struct {
	Key              string
	Revision         int64
	Deleted          bool
	Value            []byte
	Previous         []byte
	PreviousRevision int64
}

// Source is a watcher on the plugin's side.
type Source[E ~event] struct {
	Next            func() (events []E, revision int64, err error)
	RequestProgress func(revision int64)
}

// Relay accepts a watch, sends its events and passes on the requests for progress that it
// receives. It returns the reason why the watch ended.
func Relay[E ~event](source Source[E], receive func() ([]int64, error), send func([]*pb.StorageEvent, int64) error) error {
	go func() {
		for revisions, err := receive(); err == nil; revisions, err = receive() {
			for _, revision := range revisions {
				source.RequestProgress(revision)
			}
		}
	}()
	size := func(e E) int { return len(event(e).Key) + len(event(e).Value) + len(event(e).Previous) }
	revisionOf := func(e E) int64 { return event(e).Revision }
	sendPiece := func(piece Piece[E]) error { return send(eventsToWire(piece.Events), piece.Revision) }
	err := send(nil, 0)
	for err == nil {
		var (
			events   []E
			revision int64
		)
		if events, revision, err = source.Next(); err == nil {
			err = SendBatch(events, revision, size, revisionOf, sendPiece)
		}
	}
	return err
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

// EventsFromWire returns the events of one message.
func EventsFromWire[E ~event](wire []*pb.StorageEvent) []E {
	events := make([]E, len(wire))
	for i, w := range wire {
		events[i] = E(event{
			Key: string(w.GetKey()), Revision: w.GetRevision(), Deleted: w.GetDeleted(), Value: w.GetValue(),
			Previous: w.GetPrevious(), PreviousRevision: w.GetPreviousRevision(),
		})
	}
	return events
}
