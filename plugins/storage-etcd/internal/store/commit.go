package store

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// maxRevisionsSearched bounds the reads spent on learning that a write did not happen.
const maxRevisionsSearched = 64

// Commit implements storage.Store.
func (s *Store) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	if !write.Delete {
		done, err := s.etcd.Admit(ctx, write)
		if err != nil {
			return storage.Outcome{}, translate(ctx, err)
		}
		defer done()
	}
	for bare := false; ; {
		var lease int64
		var err error
		if write.TTL > 0 && !write.Delete {
			if lease, err = s.leases.lasting(ctx, write.TTL); err != nil {
				return storage.Outcome{}, translate(ctx, err)
			}
		}
		before := s.seen.Load()
		txn := transaction(write, lease)
		if bare {
			txn.Failure = nil
		}
		response, err := s.etcd.Txn(ctx, txn)
		switch {
		case err == nil && bare && !response.Succeeded:
			current, revision, err := s.Get(ctx, write.Key)
			if err != nil || current.Revision != write.IfRevision {
				return storage.Outcome{Revision: revision, Current: current}, err
			}
		case err == nil:
			s.seen.Store(response.Header.Revision)
			return outcome(write, response), nil
		case tooLarge(err) && !bare && write.Guard.Key == "":
			// What one etcd took can be a few bytes too large for another with the same limit, which
			// counts a request's ID and user too. Leaving out the read makes up for that.
			bare = true
		case lease != 0 && Is(err, rpctypes.ErrGRPCLeaseNotFound):
			s.leases.forget(write.TTL, lease)
		case refused(err), Is(err, rpctypes.ErrGRPCNoSpace) && s.unwrittenSince(ctx, write, before):
			return storage.Outcome{}, translate(ctx, err)
		default:
			return storage.Outcome{}, fmt.Errorf("%w: %s", storage.ErrOutcomeUnknown, rpctypes.ErrorDesc(err))
		}
	}
}

// refused reports whether a transaction surely had no effect. Timeouts, a change of leader and
// broken connections are not among these: the proposal may be in the log.
func refused(err error) bool {
	return errors.Is(err, ErrNotSent) || tooLarge(err) || Is(err,
		rpctypes.ErrGRPCRequestTooManyRequests, rpctypes.ErrGRPCNoLeader, rpctypes.ErrGRPCNotSupportedForLearner,
		rpctypes.ErrGRPCPermissionDenied, rpctypes.ErrGRPCInvalidAuthToken, rpctypes.ErrGRPCAuthOldRevision,
		rpctypes.ErrGRPCUserEmpty, rpctypes.ErrGRPCAuthFailed)
}

// unwrittenSince reports whether it can show that a write, sent after etcd reached a revision, did
// not happen. etcd applies the write that crosses its quota and still answers "no space". Finding
// our value would not prove the opposite, since another writer may have stored the same bytes.
func (s *Store) unwrittenSince(ctx context.Context, write storage.Write, before int64) bool {
	key := []byte(write.Key)
	now, err := s.read(ctx, &pb.RangeRequest{Key: key, KeysOnly: true})
	if err != nil {
		return false
	}
	if kv := only(now); kv != nil {
		return kv.ModRevision <= max(before, write.IfRevision)
	}
	// The key may have been written and deleted again.
	if before == 0 || now.Header.Revision-before > maxRevisionsSearched {
		return false
	}
	for revision := before + 1; revision < now.Header.Revision; revision++ {
		then, err := s.read(ctx, &pb.RangeRequest{Key: key, KeysOnly: true, Revision: revision})
		if err != nil || only(then).GetModRevision() > before {
			return false
		}
	}
	return true
}

func transaction(write storage.Write, lease int64) *pb.TxnRequest {
	key := []byte(write.Key)
	change := Put(&pb.PutRequest{Key: key, Value: write.Value, Lease: lease})
	if write.Delete {
		change = &pb.RequestOp{
			Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key}},
		}
	}
	txn := &pb.TxnRequest{
		Compare: []*pb.Compare{HasRevision(key, write.IfRevision)},
		Success: []*pb.RequestOp{change},
		Failure: []*pb.RequestOp{get(&pb.RangeRequest{Key: key})},
	}
	if write.Guard.Key != "" {
		guard := []byte(write.Guard.Key)
		txn.Compare = append(txn.Compare, HasRevision(guard, write.Guard.Revision))
		txn.Failure = append(txn.Failure, get(&pb.RangeRequest{Key: guard, KeysOnly: true}))
	}
	return txn
}

func outcome(write storage.Write, response *pb.TxnResponse) storage.Outcome {
	result := storage.Outcome{Committed: response.Succeeded, Revision: response.Header.Revision}
	if !result.Committed {
		result.Current = item(write.Key, response.Responses[0].GetResponseRange())
		result.GuardFailed = write.Guard.Key != "" &&
			only(response.Responses[1].GetResponseRange()).GetModRevision() != write.Guard.Revision
	}
	return result
}

// HasRevision holds if the key was last written at revision, or is absent and that is 0.
func HasRevision(key []byte, revision int64) *pb.Compare {
	return &pb.Compare{
		Key: key, Target: pb.Compare_MOD, Result: pb.Compare_EQUAL,
		TargetUnion: &pb.Compare_ModRevision{ModRevision: revision},
	}
}

// Put is a put as a step of a transaction.
func Put(request *pb.PutRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: request}}
}

func get(request *pb.RangeRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: request}}
}
