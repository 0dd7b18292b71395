package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/etcdserver"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// trimBytes are logged between two trims, so the log is at most maxSegments and a spare one.
	trimBytes   = walSegmentBytes / 2
	maxSegments = 2
	// entryOverhead stands for what the log adds to a request.
	entryOverhead = 128
	paddingBytes  = 1 << 20
)

// logBudget bounds the write-ahead log in bytes. etcd counts only entries, which may be of any size,
// and removes old segments only twice a minute.
type logBudget struct {
	// Writes hold turn for reading, and a trim waits for them.
	turn   sync.RWMutex
	logged atomic.Int64
}

// enter returns once so many bytes may be logged. leave must follow the write.
func (b *logBudget) enter(bytes int64, trim func()) {
	for {
		b.turn.RLock()
		if b.logged.Add(bytes)-bytes < trimBytes {
			return
		}
		b.turn.RUnlock()
		b.turn.Lock()
		if b.logged.Load() >= trimBytes {
			trim()
			b.logged.Store(0)
		}
		b.turn.Unlock()
	}
}

func (b *logBudget) leave() { b.turn.RUnlock() }

// trimLog has etcd sync its database and let go of the log up to there, and removes those segments.
func (m *member) trimLog(ctx context.Context) error {
	// In another folder no segment is locked.
	if err := m.inPlace(); err != nil {
		return err
	}
	forceSnapshot(m.Server)
	// etcd takes the snapshot after it has answered one request, and before it applies the next.
	for range 2 {
		if _, err := m.Server.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET}); err != nil {
			return fmt.Errorf("taking a snapshot: %w", err)
		}
	}
	dir := m.Server.Cfg.WALDir()
	segments, err := segmentsIn(dir)
	if err != nil {
		return err
	}
	for _, name := range segments {
		// etcd holds a lock on each segment that a start would need.
		path := filepath.Join(dir, name)
		unneeded, err := fileutil.TryLockFile(path, os.O_WRONLY, fileutil.PrivateFileMode)
		if errors.Is(err, fileutil.ErrLocked) {
			break
		}
		if err != nil {
			return err
		}
		// Each removal is synced, since a log with a gap can't be opened.
		if err := errors.Join(os.Remove(path), unneeded.Close(), atomicfile.SyncDir(dir)); err != nil {
			return err
		}
	}
	return nil
}

// renewLog removes every segment that holds a value. etcd begins a new segment only when the last is full,
// so that is filled with transactions that change nothing.
func (m *member) renewLog(ctx context.Context) error {
	dir := m.Server.Cfg.WALDir()
	before, err := segmentsIn(dir)
	if err != nil {
		return err
	}
	// etcd would exit if it could not make the next spare segment.
	if free, known := freeBytes(dir); known && free < 2*walSegmentBytes {
		return fmt.Errorf("%w: renewing the log needs %d bytes, and the disk has %d free; make room on the disk",
			storage.ErrFull, 2*walSegmentBytes, free)
	}
	last, key := before[len(before)-1], []byte("padding")
	padding := &pb.TxnRequest{
		Compare: []*pb.Compare{
			{Key: key, Target: pb.Compare_VERSION, Result: pb.Compare_LESS, TargetUnion: &pb.Compare_Version{}},
		},
		Success: []*pb.RequestOp{
			{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{
				Key: key, Value: make([]byte, paddingBytes),
			}}},
		},
	}
	for range 2 * walSegmentBytes / paddingBytes {
		if _, err := m.kv.Txn(ctx, padding); err != nil {
			return fmt.Errorf("filling the log's last segment: %w", err)
		}
		segments, err := segmentsIn(dir)
		if err == nil && segments[len(segments)-1] != last {
			if err = m.trimLog(ctx); err == nil {
				segments, err = segmentsIn(dir)
			}
		}
		if err != nil || segments[0] > last {
			return err
		}
	}
	return fmt.Errorf("etcd still needs segment %s of its log; try again", last)
}

// segmentsIn lists the log's files, the oldest first.
func segmentsIn(dir string) ([]string, error) { return fileutil.ReadDir(dir, fileutil.WithExt(".wal")) }

// forceSnapshot sets a flag that etcd reads and clears with no lock. A setting that is lost has met a
// snapshot under way, and a trim that comes too soon removes less.
//
//go:norace
func forceSnapshot(server *etcdserver.EtcdServer) { server.ForceSnapshot() }
