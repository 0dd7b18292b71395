// Package quota tells a store in local files when to refuse puts. It does so before the disk is
// full, because deletes and compaction need room too, and they are how a full store recovers.
package quota

import (
	"cmp"
	"fmt"
	"syscall"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	minBytes = 1 << 20
	// The reserve is this much, or a quarter of a disk that is smaller than four times that.
	reserveBytes = 128 << 20
	// Puts that use the reserve may pass the quota by an eighth, and by at least this much.
	minOverdraftBytes = 4 << 20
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
func (l Limit) Admit(usage Usage, bytes int) error { return l.admit(usage, int64(bytes), false) }

// AdmitWrite fails with storage.ErrFull unless the write fits. A delete always does. A put with
// UseReserve may pass the quota by an eighth or 4 MiB, and take half of the disk's reserve.
func (l Limit) AdmitWrite(usage Usage, write storage.Write) error {
	if write.Delete {
		return nil
	}
	return l.admit(usage, int64(len(write.Key)+len(write.Value)), write.UseReserve)
}

// Report is the answer to storage.Space's Usage. It leaves logs and other files out of Size.
func (l Limit) Report(usage Usage) storage.Usage {
	report := storage.Usage{Size: usage.Used + usage.Reusable, Used: usage.Used, Quota: l.Bytes}
	if d, known := l.disk(); known {
		fits := max(usage.Used+d.room(usage, false), 1)
		report.Quota = min(cmp.Or(l.Bytes, fits), fits)
	}
	return report
}

func (l Limit) admit(usage Usage, bytes int64, useReserve bool) error {
	most := l.Bytes
	if useReserve {
		most += max(l.Bytes/8, minOverdraftBytes)
	}
	if l.Bytes > 0 && usage.Used+bytes > most {
		return fmt.Errorf("%w: it holds %d of %d bytes; delete objects, or raise quotaBytes",
			storage.ErrFull, usage.Used, l.Bytes)
	}
	if d, known := l.disk(); known {
		return d.admit(usage, bytes, useReserve)
	}
	return nil
}

type disk struct{ size, free int64 }

// disk reports false for a file system that does not say.
func (l Limit) disk() (disk, bool) {
	var found syscall.Statfs_t
	if syscall.Statfs(l.Dir, &found) != nil || found.Blocks == 0 {
		return disk{}, false
	}
	block := uint64(found.Bsize)
	return disk{size: int64(found.Blocks * block), free: int64(found.Bavail * block)}, true
}

func (d disk) reserve() int64 { return min(reserveBytes, d.size/4) }

// room lets reusable space stand in for most of the reserve, but not all: a log can't grow into it.
func (d disk) room(usage Usage, useReserve bool) int64 {
	kept := d.reserve()
	if useReserve {
		kept /= 2
	}
	if d.free < kept/4 {
		return d.free - kept/4
	}
	return d.free + usage.Reusable - kept
}

func (d disk) admit(usage Usage, bytes int64, useReserve bool) error {
	// One write must also fit in the log.
	usage.Reusable = min(usage.Reusable, d.reserve()*3/4)
	if bytes <= d.room(usage, useReserve) {
		return nil
	}
	return fmt.Errorf("%w: its disk has %d bytes free, and %d are kept for deletes; "+
		"delete objects, or make room on the disk", storage.ErrFull, d.free, d.reserve())
}
