// Package embedded runs a one-member etcd inside the plugin, and calls it directly: it has no port.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/etcdlog"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/ledger"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

var errStopped = fmt.Errorf("%w: the embedded etcd has stopped", storage.ErrUnavailable)

// Options says how to run etcd.
type Options struct {
	Dir        string
	QuotaBytes int64
	Logger     hclog.Logger
	// Lost, if set, is told when etcd has stopped for good without Close, or its folder has gone.
	Lost func(error)
}

// Etcd is a store.Etcd in this process.
type Etcd struct {
	options Options
	logger  *zap.Logger
	ledger  *ledger.Ledger
	log     logBudget
	gaps    gaps

	// Every call holds mu for reading, because etcd panics if it is used after it has stopped.
	mu     sync.RWMutex
	member *member // nil once stopped
}

// Start returns when etcd can serve.
func Start(ctx context.Context, options Options) (*Etcd, error) {
	if options.Lost == nil {
		options.Lost = func(error) {}
	}
	e := &Etcd{options: options, logger: etcdlog.New(options.Logger)}
	e.ledger = ledger.New(e.fits, e.measure)
	var err error
	if e.member, err = startMember(ctx, options.Dir, e.logger); err != nil {
		return nil, err
	}
	// A log that has filled the disk keeps out the writes that would lead to a trim.
	if segments, _ := segmentsIn(datadir.ToWALDir(options.Dir)); len(segments) >= maxSegments {
		e.trimLog()
	}
	return e, nil
}

// trimLog needs the member to stay, and no write to be under way. Should it fail, the next removes more.
func (e *Etcd) trimLog() {
	if err := e.member.trimLog(context.Background()); err != nil {
		e.options.Logger.Warn("cannot trim etcd's log", "cause", err)
	}
}

// Close stops etcd after the calls in flight.
func (e *Etcd) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.member != nil {
		e.member.Close()
		e.member = nil
	}
	return nil
}

func use[T any](e *Etcd, call func(*member) (T, error)) (T, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.member == nil {
		var none T
		return none, errStopped
	}
	return call(e.member)
}

func (e *Etcd) do(call func(*member) error) error {
	_, err := use(e, func(m *member) (struct{}, error) { return struct{}{}, call(m) })
	return err
}

// Range implements store.Etcd. A lone member applies each write before it acknowledges it, and has
// replayed its log by the time it is ready, so its reads are linearizable with no round of raft.
func (e *Etcd) Range(ctx context.Context, request *pb.RangeRequest) (*pb.RangeResponse, error) {
	request.Serializable = true
	return use(e, func(m *member) (*pb.RangeResponse, error) {
		if request.RangeEnd != nil {
			return m.kv.Range(ctx, request)
		}
		result, err := m.get(ctx, request.Key, mvcc.RangeOptions{Rev: request.Revision, CountOnly: request.CountOnly})
		if err != nil {
			return nil, err
		}
		return &pb.RangeResponse{
			Header: &pb.ResponseHeader{Revision: result.Rev}, Kvs: result.KVs, Count: int64(result.Count),
		}, nil
	})
}

// Scan implements store.Etcd.
func (e *Etcd) Scan(span store.Keys, revision, _ int64) store.Scanner {
	span = openEnded(span)
	return func(ctx context.Context, limit int64) ([]*mvccpb.KeyValue, error) {
		result, err := use(e, func(m *member) (*mvcc.RangeResult, error) {
			return m.Server.KV().Range(ctx, span.Key, span.End, mvcc.RangeOptions{Rev: revision, Limit: limit})
		})
		if err != nil || len(result.KVs) == 0 {
			return nil, apiError(err)
		}
		span = span.After(result.KVs[len(result.KVs)-1].Key)
		return result.KVs, nil
	}
}

// Txn implements store.Etcd.
func (e *Etcd) Txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.member == nil {
		return nil, store.ErrNotSent
	}
	if err := e.member.inPlace(); err != nil {
		e.options.Lost(err)
		return nil, fmt.Errorf("%w: %w", store.ErrNotSent, err)
	}
	e.log.enter(int64(proto.Size(request)+entryOverhead), e.trimLog)
	defer e.log.leave()
	if ctx.Err() != nil {
		return nil, store.ErrNotSent
	}
	return e.member.kv.Txn(ctx, request)
}

// RaiseRevision implements store.Etcd. etcd never starts below the revision of a compaction that it
// had scheduled, so scheduling one while it is stopped raises the revision in one atomic step.
func (e *Etcd) RaiseRevision(ctx context.Context, revision int64) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.member == nil {
		return errStopped
	}
	if e.member.Server.KV().Rev() >= revision {
		return nil
	}
	e.member.Close()
	e.member = nil

	database := backend.NewDefaultBackend(e.logger, datadir.ToBackendFileName(e.options.Dir))
	tx := database.BatchTx()
	tx.LockOutsideApply()
	mvcc.UnsafeSetScheduledCompact(tx, revision)
	tx.Unlock()
	database.ForceCommit()
	closeErr := database.Close()

	// A caller that gives up must not leave the store stopped.
	var err error
	e.member, err = startMember(context.WithoutCancel(ctx), e.options.Dir, e.logger)
	if err != nil {
		e.options.Lost(err)
	}
	return errors.Join(closeErr, err)
}

// LeaseGrant implements store.Etcd.
func (e *Etcd) LeaseGrant(ctx context.Context, seconds int64) (int64, error) {
	response, err := use(e, func(m *member) (*pb.LeaseGrantResponse, error) {
		return m.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: seconds})
	})
	return response.GetID(), err
}

// LeaseTimeToLive implements store.Etcd.
func (e *Etcd) LeaseTimeToLive(ctx context.Context, id int64) (*pb.LeaseTimeToLiveResponse, error) {
	return use(e, func(m *member) (*pb.LeaseTimeToLiveResponse, error) {
		return m.leases.LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: id})
	})
}
