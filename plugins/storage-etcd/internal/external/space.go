package external

import (
	"context"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// At its quota etcd raises the alarm NOSPACE, and takes no put at all until its files have been
// defragmented and the alarm disarmed. So puts are refused a little sooner, and the rest is the reserve.
const (
	minReserveBytes = 8 << 20
	// statusTimeout keeps a frozen member from holding up a write.
	statusTimeout = time.Second
	// settlingCommits is how many commits it takes for freed pages to be counted as free.
	settlingCommits = 4
)

// bound is the most that may be in use after a put, or 0 if etcd does not tell its quota, as before 3.6.
func bound(status *pb.StatusResponse, useReserve bool) int64 {
	quota := max(status.GetDbSizeQuota(), 0)
	kept := min(max(quota/16, minReserveBytes), quota/4)
	if useReserve {
		kept /= 2
	}
	return quota - kept
}

// crowded reports whether a member's file is so near the quota that it may refuse a put which we admit.
func crowded(status *pb.StatusResponse) bool {
	most := bound(status, true)
	return most > 0 && status.DbSize > min(most, status.DbSizeQuota-storage.MaxValueBytes)
}

// Admit implements store.Etcd.
func (e *Etcd) Admit(ctx context.Context, write storage.Write) (func(), error) {
	return e.ledger.Admit(ctx, write)
}

// fits leaves all to etcd if the user may not compact: the room that etcd's own compaction makes would
// not show until the next writes.
func (e *Etcd) fits(write storage.Write, unseen int64) error {
	status := e.status.Load()
	most, bytes := bound(status, write.UseReserve), int64(len(write.Key)+len(write.Value))
	if !e.mayCompact || most == 0 {
		return nil
	}
	if status.DbSizeInUse+unseen+bytes <= most {
		// etcd goes by the size of its file, however much of that is free, and a put can grow that by more than
		// itself. If the file won't be shrunk, though, nothing is gained by waiting.
		if e.deniedDefragment.Load() || status.DbSize+unseen+bytes <= status.DbSizeQuota-(status.DbSizeQuota-most)/4 {
			return nil
		}
		return fmt.Errorf("%w: etcd's file is near its quota of %d bytes, and has yet to be defragmented",
			storage.ErrFull, status.DbSizeQuota)
	}
	return fmt.Errorf("%w: etcd holds %d of %d bytes, and the last %d are kept for deletes; "+
		"delete objects, or raise its --quota-backend-bytes",
		storage.ErrFull, status.DbSizeInUse, status.DbSizeQuota, status.DbSizeQuota-bound(status, false))
}

// measure leaves the last status standing if etcd does not answer.
func (e *Etcd) measure(ctx context.Context, written bool) {
	if written {
		settling, cancel := context.WithTimeout(ctx, statusTimeout)
		_ = e.settle(settling, 0)
		cancel()
	}
	_, _ = e.readStatus(ctx)
}

func (e *Etcd) readStatus(ctx context.Context) (*pb.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := retrying(ctx, passing, func(ctx context.Context) (*pb.StatusResponse, error) {
		return e.maintenance.Status(ctx, &pb.StatusRequest{})
	})
	if err == nil {
		e.status.Store(status)
	}
	return status, err
}

// Usage implements store.Etcd. It is that of one member, and includes the keys outside the storage prefix.
func (e *Etcd) Usage(ctx context.Context) (storage.Usage, error) {
	status, err := e.readStatus(ctx)
	if err != nil {
		return storage.Usage{}, needsRoot(err, "tell its size")
	}
	usage := storage.Usage{Size: status.DbSize, Used: status.DbSizeInUse, Quota: max(status.DbSizeQuota, 0)}
	if e.mayCompact {
		usage.Quota = bound(status, false)
	}
	return usage, nil
}

func needsRoot(err error, to string) error {
	if store.Is(err, rpctypes.ErrGRPCPermissionDenied) {
		return fmt.Errorf("%w: etcd will %s only for a user with the root role", storage.ErrUnsupported, to)
	}
	return err
}

// Compact implements store.Etcd. On a cluster that is nearly full it returns once the room can be used.
func (e *Etcd) Compact(ctx context.Context, revision int64) error {
	err := e.compact(ctx, &pb.CompactionRequest{Revision: revision})
	if err != nil && !store.Is(err, rpctypes.ErrGRPCCompacted) {
		return err
	}
	status, failed := e.readStatus(ctx)
	if most := bound(status, false); failed != nil || len(status.Errors) == 0 && (most == 0 || status.DbSize < most/2) {
		return err
	}
	if failed := e.settle(ctx, revision); failed != nil {
		return failed
	}
	switch failed := e.reclaim(ctx, status); {
	case store.Is(failed, rpctypes.ErrGRPCPermissionDenied):
		if !e.deniedDefragment.Swap(true) {
			e.logger.Warn("etcd's file is near its quota, and only the root role may shrink it; " +
				"run 'etcdctl defrag --cluster' and 'etcdctl alarm disarm'")
		}
	case failed != nil:
		return failed
	}
	_, _ = e.readStatus(ctx) // The next put that is refused asks again.
	return err
}

func (e *Etcd) compact(ctx context.Context, request *pb.CompactionRequest) error {
	_, err := retrying(ctx, passing, func(ctx context.Context) (*pb.CompactionResponse, error) {
		return e.kv.Compact(ctx, request, e.connections.check)
	})
	return err
}

// settle makes each member's size show all writes and compactions. A physical compaction makes the member that
// it asks commit, even one to revision 0, which has nothing to do. The calls go to the members in turn.
func (e *Etcd) settle(ctx context.Context, revision int64) error {
	for range settlingCommits * len(e.client.Endpoints()) {
		err := e.compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true})
		if err != nil && !store.Is(err, rpctypes.ErrGRPCCompacted) {
			return err
		}
	}
	return nil
}

// reclaim defragments each member whose file is at the quota, which etcd refuses puts for even if it is
// empty. It lifts the NOSPACE alarm of each that has room then, and no other alarm.
func (e *Etcd) reclaim(ctx context.Context, status *pb.StatusResponse) error {
	if !e.defragmenting.TryLock() {
		return nil
	}
	defer e.defragmenting.Unlock()
	listed, err := e.client.AlarmList(ctx)
	if err != nil {
		return err
	}
	var alarms []*pb.AlarmMember
	for _, alarm := range listed.Alarms {
		if alarm.Alarm == pb.AlarmType_NOSPACE {
			alarms = append(alarms, alarm)
		}
	}
	if len(alarms) == 0 && !crowded(status) {
		return nil
	}
	roomy := map[uint64]bool{}
	for _, endpoint := range e.client.Endpoints() {
		member, hasRoom, err := e.makeRoom(ctx, endpoint)
		if err != nil {
			return err
		}
		roomy[member] = hasRoom
	}
	for _, alarm := range alarms {
		if roomy[alarm.MemberID] {
			if _, err := e.client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
				return err
			}
			e.logger.Warn("etcd has room again, so its NOSPACE alarm is disarmed",
				"member", fmt.Sprintf("%x", alarm.MemberID))
		}
	}
	return nil
}

// makeRoom defragments a member, which answers nobody meanwhile, only if that will make room.
func (e *Etcd) makeRoom(ctx context.Context, endpoint string) (member uint64, hasRoom bool, err error) {
	asking, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	answer, err := e.client.Status(asking, endpoint)
	if err != nil {
		return 0, false, ctx.Err() // One that is down keeps its alarm.
	}
	status := (*pb.StatusResponse)(answer)
	member, most := status.Header.GetMemberId(), bound(status, true)
	if most == 0 {
		most = status.DbSize - status.DbSize/16 // The file is about as large as the quota.
	}
	worthwhile := status.DbSize > most || crowded(status) && status.DbSizeInUse < status.DbSize-status.DbSize/16
	if worthwhile && status.DbSizeInUse <= most {
		_, err = e.client.Defragment(ctx, endpoint)
	}
	return member, err == nil && status.DbSizeInUse <= most, err
}

// Shrink implements store.Etcd. It defragments the members that endpoints names, one at a time.
func (e *Etcd) Shrink(ctx context.Context) error {
	e.defragmenting.Lock()
	defer e.defragmenting.Unlock()
	// A compaction that is still under way would leave its keys in the copy.
	if err := e.settle(ctx, 0); err != nil {
		return needsRoot(err, "defragment")
	}
	for _, endpoint := range e.client.Endpoints() {
		if _, err := e.client.Defragment(ctx, endpoint); err != nil {
			return fmt.Errorf("defragmenting %s: %w", endpoint, needsRoot(err, "defragment"))
		}
	}
	return nil
}
