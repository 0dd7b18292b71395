// Package quota tells a store in local files when to refuse puts. It does so before the disk is
// full, because deletes and compaction need room too, and they are how a full store recovers.
package quota

import (
	"fmt"
	"syscall"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	minBytes = 1 << 20
	// The reserve is this much, or a quarter of a disk that is smaller than four times that.
	reserveBytes = 128 << 20
)

// Limit is what a store may hold.
type Limit struct {
	// Bytes is the setting quotaBytes. With 0, only the disk counts.
	Bytes int64
	// Dir holds the store's files.
	Dir string
}

// Usage is the size of a store's file, in two parts.
type Usage struct {
	Used int64
	// Reusable is what compaction has freed inside the file.
	Reusable int64
}

// Check validates a quotaBytes that is not 0.
func Check(bytes int64) error {
	if bytes < minBytes {
		return fmt.Errorf("quotaBytes is %d, and must be at least %d", bytes, minBytes)
	}
	return nil
}

// Admit fails with storage.ErrFull unless so many more bytes fit.
func (l Limit) Admit(usage Usage, bytes int) error {
	if l.Bytes > 0 && usage.Used+int64(bytes) > l.Bytes {
		return fmt.Errorf("%w: it holds %d of %d bytes; delete objects and wait for compaction, or raise quotaBytes",
			storage.ErrFull, usage.Used, l.Bytes)
	}
	var found syscall.Statfs_t
	if syscall.Statfs(l.Dir, &found) != nil || found.Blocks == 0 {
		return nil // Some file systems do not say.
	}
	block := uint64(found.Bsize)
	return disk{size: int64(found.Blocks * block), free: int64(found.Bavail * block)}.admit(usage, int64(bytes))
}

type disk struct{ size, free int64 }

// admit lets reusable space stand in for most of the reserve, but not all: a log can't grow into it.
func (d disk) admit(usage Usage, bytes int64) error {
	reserve := min(reserveBytes, d.size/4)
	if d.free+min(usage.Reusable, reserve*3/4)-bytes >= reserve {
		return nil
	}
	return fmt.Errorf("%w: its disk has %d bytes free, and %d are kept for deletes; "+
		"delete objects and wait for compaction, or make room on the disk", storage.ErrFull, d.free, reserve)
}
