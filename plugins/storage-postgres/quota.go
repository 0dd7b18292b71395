package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
)

const (
	// rowBytes is about what a row and its index entries take besides the key and the value.
	rowBytes = 128
	// length reads only a value's header.
	weighRowsSQL = `SELECT coalesce(sum(length(` + sqlstore.WholeKeySQL + `) + length(value) + $2::bigint), 0)::bigint,
		coalesce(max(revision), $1) FROM bulkhead_log k WHERE revision > $1`
)

// meter holds the log to quotaBytes. The tables' size can't serve, since it does not fall when rows go.
type meter struct {
	limit quota.Limit
	// used is the last count, and what this process has admitted since.
	used atomic.Int64

	mu sync.Mutex
	// counted is the bytes of the rows up to revision.
	counted, revision int64
	recountAt         time.Time
}

// Admit knows only the quota. The server's disk can't be seen from here.
func (d *database) Admit(write storage.Write) error {
	if d.meter.limit.Bytes == 0 {
		return nil
	}
	err := d.meter.limit.AdmitWrite(quota.Usage{Used: d.meter.used.Load()}, write)
	if err == nil {
		d.meter.used.Add(int64(len(write.Key) + len(write.Value) + rowBytes))
	}
	return err
}

// count adds the rows that are new. Only a whole count shows what other hosts' compactions have removed,
// so unless one is asked for, those get a hundredth of the time.
func (d *database) count(ctx context.Context, whole bool) error {
	m := &d.meter
	if m.limit.Bytes == 0 {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	began, counted, revision := time.Now(), m.counted, m.revision
	if whole = whole || began.After(m.recountAt); whole {
		counted, revision = 0, 0
	}
	var added int64
	if err := d.Read(ctx, sqlstore.Exec(weighRowsSQL, revision, int64(rowBytes)).Into(&added, &revision)); err != nil {
		return err
	}
	if whole {
		m.recountAt = time.Now().Add(100 * time.Since(began))
	}
	m.counted, m.revision = counted+added, revision
	m.used.Store(m.counted)
	return nil
}
