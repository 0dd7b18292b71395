package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// ErrNotSent is wrapped by an Etcd that gave up on a transaction before etcd could have seen it.
var ErrNotSent = errors.New("the write was not sent to etcd")

// Etcd is an etcd, embedded or external. Reads are linearizable. Errors are etcd's gRPC errors, a
// context's, or the storage contract's.
type Etcd interface {
	Range(ctx context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error)
	// Scan returns a reader of the count keys that a span holds at a revision.
	Scan(span Keys, revision, count int64) Scanner
	// Txn never repeats a transaction that may have been applied.
	Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error)
	// Admit fails with storage.ErrFull if it is known that a put does not fit. Otherwise done must follow the put.
	Admit(ctx context.Context, write storage.Write) (done func(), err error)
	storage.Space
	Compact(ctx context.Context, revision int64) error
	RaiseRevision(ctx context.Context, revision int64) error
	LeaseGrant(ctx context.Context, seconds int64) (id int64, err error)
	LeaseTimeToLive(ctx context.Context, id int64) (*pb.LeaseTimeToLiveResponse, error)
	// Watch starts a watch with previous values, on a stream of its own. It ends with ctx.
	Watch(ctx context.Context, span Keys, startRevision int64) (Stream, error)
	Close() error
}

// Scanner returns the next keys of a span, up to limit. A call takes time in proportion to what it
// returns, where a plain Range with a limit would count all the remaining keys again.
type Scanner func(ctx context.Context, limit int64) ([]*mvccpb.KeyValue, error)

// Stream is one etcd watch. etcd holds back what is not read.
type Stream interface {
	// Wait returns the next update, or an empty one if wake fires first.
	Wait(wake <-chan struct{}) (Update, error)
	// RequestProgress asks for an update with Progress set. etcd may silently drop the request.
	RequestProgress()
}

// Update is the events of whole revisions, or a progress mark.
type Update struct {
	Events   []storage.Event
	Progress int64
}

// Keys is a span as etcd writes it.
type Keys struct{ Key, End []byte }

// After returns the part of the span that follows key.
func (k Keys) After(key []byte) Keys {
	return Keys{Key: append(key[:len(key):len(key)], 0), End: k.End}
}

// Event converts an event, given the key's previous state. etcd leaves that out, and says nothing,
// when a compaction has overtaken the watch.
func Event(event *mvccpb.Event, previous *mvccpb.KeyValue) (storage.Event, error) {
	if previous == nil && !Creates(event) {
		return storage.Event{}, fmt.Errorf("%w: the value before revision %d is gone",
			storage.ErrCompacted, event.Kv.ModRevision)
	}
	return storage.Event{
		Key: string(event.Kv.Key), Revision: event.Kv.ModRevision, Deleted: event.Type == mvccpb.Event_DELETE,
		Value:    event.Kv.Value,
		Previous: previous.GetValue(), PreviousRevision: previous.GetModRevision(),
	}, nil
}

// Creates reports whether the event's key was absent before it.
func Creates(event *mvccpb.Event) bool {
	return event.Type == mvccpb.Event_PUT && event.Kv.CreateRevision == event.Kv.ModRevision
}

// Is reports whether err is one of etcd's errors, in either of the forms that etcd gives them.
func Is(err error, kinds ...error) bool {
	return err != nil && slices.ContainsFunc(kinds, func(kind error) bool {
		return rpctypes.ErrorDesc(err) == rpctypes.ErrorDesc(kind)
	})
}

// tooLarge also knows gRPC's refusal of a message, which comes before etcd's own check.
func tooLarge(err error) bool {
	return Is(err, rpctypes.ErrGRPCRequestTooLarge) ||
		status.Code(err) == codes.ResourceExhausted && strings.Contains(err.Error(), "received message larger than max")
}

// translate puts the error of a call that had no effect in the contract's terms.
func translate(ctx context.Context, err error) error {
	switch {
	case err == nil, errors.Is(err, storage.ErrCompacted), errors.Is(err, storage.ErrUnsupported),
		errors.Is(err, storage.ErrUnavailable), errors.Is(err, storage.ErrFull):
		return err
	case Is(err, rpctypes.ErrGRPCCompacted):
		return storage.ErrCompacted
	case Is(err, rpctypes.ErrGRPCFutureRev):
		return storage.ErrFutureRevision
	case tooLarge(err):
		return fmt.Errorf("%w: %s", storage.ErrTooLarge, rpctypes.ErrorDesc(err))
	case Is(err, rpctypes.ErrGRPCNoSpace):
		return fmt.Errorf("%w: %s", storage.ErrFull, rpctypes.ErrorDesc(err))
	case Is(err, rpctypes.ErrGRPCLeaseTTLTooLarge):
		return fmt.Errorf("%w: %s", storage.ErrInvalid, rpctypes.ErrorDesc(err))
	case ctx.Err() != nil:
		return fmt.Errorf("waiting for etcd: %w", ctx.Err())
	}
	return fmt.Errorf("%w: %s", storage.ErrUnavailable, rpctypes.ErrorDesc(err))
}
