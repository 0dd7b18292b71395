package external

import (
	"context"
	"errors"
	"fmt"
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Watch implements store.Etcd. Each watch has a gRPC stream to itself, because one that is catching
// up silences the progress marks of all on its stream. The stream ends if its member loses the
// leader, and is read only as fast as the watcher is.
func (e *Etcd) Watch(ctx context.Context, span store.Keys, startRevision int64) (store.Stream, error) {
	create := &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{
		Key: span.Key, RangeEnd: span.End, StartRevision: startRevision, PrevKv: true,
	}}}
	return retrying(ctx, passing, func(ctx context.Context) (store.Stream, error) {
		source, err := e.watches.Watch(ctx, e.connections.check)
		if err != nil {
			return nil, err
		}
		// io.EOF stands for a status that Recv will return.
		if err := source.Send(create); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		// Until etcd has confirmed the watch, a progress mark could overtake its events.
		created, err := source.Recv()
		if err != nil {
			return nil, err
		}
		if created.Canceled {
			return nil, cancellation(created)
		}
		if err := e.checkCluster(created.Header); err != nil {
			return nil, err
		}
		s := &stream{ctx: ctx, source: source, responses: make(chan *pb.WatchResponse)}
		go s.receive()
		return s, nil
	})
}

func cancellation(response *pb.WatchResponse) error {
	if response.CompactRevision != 0 {
		return fmt.Errorf("%w: history starts at %d", storage.ErrCompacted, response.CompactRevision)
	}
	return fmt.Errorf("etcd ended the watch: %s", response.CancelReason)
}

type stream struct {
	ctx       context.Context
	source    pb.Watch_WatchClient
	responses chan *pb.WatchResponse
	err       error // set before responses is closed
}

func (s *stream) receive() {
	defer close(s.responses)
	for s.err == nil {
		var response *pb.WatchResponse
		if response, s.err = s.source.Recv(); s.err != nil {
			return
		}
		select {
		case s.responses <- response:
		case <-s.ctx.Done():
			s.err = s.ctx.Err()
		}
	}
}

func (s *stream) RequestProgress() {
	// A broken stream shows in Recv.
	_ = s.source.Send(&pb.WatchRequest{
		RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}},
	})
}

func (s *stream) Wait(wake <-chan struct{}) (store.Update, error) {
	select {
	case <-wake:
		return store.Update{}, nil
	case response, open := <-s.responses:
		if !open {
			return store.Update{}, s.err
		}
		return update(response)
	}
}

func update(response *pb.WatchResponse) (store.Update, error) {
	if response.Canceled || response.CompactRevision != 0 {
		return store.Update{}, cancellation(response)
	}
	if len(response.Events) == 0 {
		return store.Update{Progress: response.GetHeader().GetRevision()}, nil
	}
	events := make([]storage.Event, len(response.Events))
	for i, event := range response.Events {
		var err error
		if events[i], err = store.Event(event, event.PrevKv); err != nil {
			return store.Update{}, err
		}
	}
	return store.Update{Events: events}, nil
}
