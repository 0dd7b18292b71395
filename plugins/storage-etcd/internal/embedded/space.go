package embedded

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
)

// settlingCommits is how many commits it takes for freed pages to be counted as free: one frees them, one
// outlives their readers, one releases them, and one counts them.
const settlingCommits = 4

// Admit implements store.Etcd. It counts the pages in use, not the file's size, so that room
// returns by itself once deleted values have been compacted.
func (e *Etcd) Admit(ctx context.Context, write storage.Write) (func(), error) {
	return e.ledger.Admit(ctx, write)
}

func (e *Etcd) limit() quota.Limit {
	return quota.Limit{Bytes: e.options.QuotaBytes, Dir: e.options.Dir}
}

func (e *Etcd) fits(write storage.Write, unseen int64) error {
	usage, err := use(e, (*member).usage)
	if err != nil {
		return err
	}
	usage = e.gaps.without(usage)
	return e.limit().AdmitWrite(quota.Usage{Used: usage.Used + unseen, Reusable: usage.Reusable - unseen}, write)
}

func (e *Etcd) measure(_ context.Context, written bool) {
	_ = e.do(func(m *member) error { // fits reports a member that has stopped.
		if written {
			m.settle()
		} else {
			m.Server.Backend().ForceCommit() // A long read may have held pages back.
		}
		return nil
	})
}

// settle makes the size show all writes, and no page that they have freed.
func (m *member) settle() {
	for range settlingCommits {
		time.Sleep(time.Millisecond) // etcd ends its last read in the background.
		m.Server.Backend().ForceCommit()
	}
}

func (m *member) usage() (quota.Usage, error) {
	size, used := m.Server.Backend().Size(), m.Server.Backend().SizeInUse()
	return quota.Usage{Used: used, Reusable: size - used}, nil
}

// Usage implements store.Etcd.
func (e *Etcd) Usage(context.Context) (storage.Usage, error) {
	usage, err := use(e, (*member).usage)
	if err != nil {
		return storage.Usage{}, err
	}
	report := e.limit().Report(e.gaps.without(usage))
	report.Size = usage.Used + usage.Reusable
	return report, nil
}

// Compact implements store.Etcd. It returns once the room that it made can be used.
func (e *Etcd) Compact(ctx context.Context, revision int64) error {
	return e.do(func(m *member) error {
		_, err := m.kv.Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true})
		m.settle()
		// Free pages are of no use to a disk that has no room for the log. What fits then is quick to copy.
		usage, _ := m.usage()
		diskFull := quota.Limit{Dir: e.options.Dir}.AdmitWrite(e.gaps.without(usage), storage.Write{}) != nil
		if diskFull && usage.Reusable > usage.Used && e.roomToCopy(m) == nil {
			if failed := e.shrink(ctx, m); failed != nil {
				e.options.Logger.Warn("cannot shrink etcd's database on a full disk", "cause", failed)
			}
		}
		return err
	})
}

// Shrink implements store.Etcd. It leaves no compacted value in the database or in the log.
func (e *Etcd) Shrink(ctx context.Context) error {
	return e.do(func(m *member) error {
		if err := e.shrink(ctx, m); err != nil {
			return err
		}
		e.log.turn.Lock()
		defer e.log.turn.Unlock()
		return m.renewLog(ctx)
	})
}

// shrink copies the database. Writes wait outside etcd meanwhile, where a deadline leaves no doubt about them.
func (e *Etcd) shrink(ctx context.Context, m *member) error {
	e.log.turn.Lock()
	defer e.log.turn.Unlock()
	if err := m.trimLog(ctx); err != nil {
		return err
	}
	m.settle()
	if err := e.roomToCopy(m); err != nil {
		return err
	}
	// etcd does not sync its rename, and the old file lacks what the log is about to forget.
	return errors.Join(m.Server.Defragment(), atomicfile.SyncDir(datadir.ToSnapDir(e.options.Dir)))
}

func (e *Etcd) roomToCopy(m *member) error {
	used := m.Server.Backend().SizeInUse()
	if free, known := freeBytes(e.options.Dir); known && free < used {
		return fmt.Errorf("%w: shrinking copies the %d bytes in use, and the disk has %d free; "+
			"delete objects, or make room on the disk", storage.ErrFull, used, free)
	}
	return nil
}

func freeBytes(dir string) (free int64, known bool) {
	var disk syscall.Statfs_t
	known = syscall.Statfs(dir, &disk) == nil && disk.Blocks > 0
	return int64(disk.Bavail * uint64(disk.Bsize)), known
}
