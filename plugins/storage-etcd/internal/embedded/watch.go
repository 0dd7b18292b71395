package embedded

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Watch implements store.Etcd. It reads etcd's own bounded channel: etcd's client would put three
// goroutines and a queue with no limit in between.
func (e *Etcd) Watch(ctx context.Context, span store.Keys, startRevision int64) (store.Stream, error) {
	return use(e, func(m *member) (store.Stream, error) {
		source := m.Server.Watchable().NewWatchStream()
		id, err := source.Watch(ctx, 0, span.Key, openEnded(span).End, startRevision)
		if err != nil {
			source.Close()
			return nil, err
		}
		context.AfterFunc(ctx, source.Close)
		return &stream{ctx: ctx, etcd: e, member: m, source: source, id: id}, nil
	})
}

// openEnded says "no bound" as the layer below etcd's API does.
func openEnded(span store.Keys) store.Keys {
	if string(span.End) == "\x00" {
		span.End = []byte{}
	}
	return span
}

type stream struct {
	ctx    context.Context
	etcd   *Etcd
	member *member
	source mvcc.WatchStream
	id     mvcc.WatchID
}

func (s *stream) RequestProgress() { s.source.RequestProgress(s.id) }

func (s *stream) Wait(wake <-chan struct{}) (store.Update, error) {
	select {
	case <-wake:
		return store.Update{}, nil
	case <-s.member.Server.StoppingNotify():
		return store.Update{}, errStopped
	case response, open := <-s.source.Chan():
		switch {
		case !open:
			return store.Update{}, s.ctx.Err()
		case response.CompactRevision != 0:
			return store.Update{}, fmt.Errorf("%w: history starts at %d",
				storage.ErrCompacted, response.CompactRevision)
		case len(response.Events) == 0:
			return store.Update{Progress: response.Revision}, nil
		}
		return use(s.etcd, func(m *member) (store.Update, error) {
			if m != s.member {
				return store.Update{}, errStopped
			}
			s.awaitReadable(response.Events[len(response.Events)-1].Kv.ModRevision)
			return s.withPrevious(response.Events)
		})
	}
}

// awaitReadable holds an event back until reads see its write. etcd tells watchers just before it
// finishes a write, and Range does not wait for that as a read through raft would.
func (s *stream) awaitReadable(revision int64) {
	for s.source.Rev() < revision {
		time.Sleep(20 * time.Microsecond)
	}
}

func (s *stream) withPrevious(events []*mvccpb.Event) (store.Update, error) {
	update := store.Update{Events: make([]storage.Event, len(events))}
	for i, event := range events {
		previous, err := s.previous(event)
		if err != nil {
			return store.Update{}, err
		}
		if update.Events[i], err = store.Event(event, previous); err != nil {
			return store.Update{}, err
		}
	}
	return update, nil
}

// previous returns nil if the key was absent or its history is gone.
func (s *stream) previous(event *mvccpb.Event) (*mvccpb.KeyValue, error) {
	if store.Creates(event) {
		return nil, nil
	}
	result, err := s.member.get(s.ctx, event.Kv.Key, mvcc.RangeOptions{Rev: event.Kv.ModRevision - 1})
	if err != nil && !errors.Is(err, rpctypes.ErrGRPCCompacted) {
		return nil, err
	}
	if err != nil || len(result.KVs) == 0 {
		return nil, nil
	}
	return result.KVs[0], nil
}
