package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
)

// walLimit is the size at which the write-ahead log is emptied by force.
const walLimit = 16 << 20

// database is a sqlstore.Database: one connection that writes, and a few that read beside it.
type database struct {
	writerPool, readerPool *sql.DB
	connection             *sql.Conn
	writer, readers        statements

	// turn is held by the writer. A channel serves those who wait for it in order.
	turn chan struct{}
	// reading is held shared by each read, and alone while the log is emptied.
	reading    sync.RWMutex
	walPath    string
	walCeiling int64

	limit     quota.Limit
	pageBytes int64
	// usage is as the last commit left it.
	usage atomic.Pointer[quota.Usage]
}

func (d *database) Now() string { return `CAST(unixepoch('subsec') * 1000 AS INTEGER)` }

func (d *database) Admit(bytes int) error { return d.limit.Admit(*d.usage.Load(), bytes) }

// Reclaim has nothing to do: SQLite reuses freed pages by itself.
func (d *database) Reclaim(context.Context) error { return nil }

func (d *database) Read(ctx context.Context, reads ...sqlstore.Statement) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	d.reading.RLock()
	defer d.reading.RUnlock()
	return translate(d.readers.run(reads...))
}

func (d *database) Write(ctx context.Context, transaction sqlstore.Transaction) error {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return fmt.Errorf("%w: waiting for the writer: %w", storage.ErrUnavailable, ctx.Err())
	}
	var pages, free int64
	err := d.stage(transaction)
	if err == nil {
		err = d.writer.run(sqlstore.Exec("PRAGMA page_count").Into(&pages),
			sqlstore.Exec("PRAGMA freelist_count").Into(&free))
	}
	if err == nil {
		err = d.writer.run(sqlstore.Exec("COMMIT"))
		if err != nil && code(err) != sqlite3.SQLITE_FULL && code(err) != sqlite3.SQLITE_BUSY {
			// The commit may be in the log although its sync failed.
			err = fmt.Errorf("%w: %s", storage.ErrOutcomeUnknown, err.Error())
		}
	}
	if err != nil {
		_ = d.writer.run(sqlstore.Exec("ROLLBACK")) // It fails if SQLite has rolled back already.
		return translate(err)
	}
	d.usage.Store(&quota.Usage{Used: (pages - free) * d.pageBytes, Reusable: free * d.pageBytes})
	d.boundLog()
	return nil
}

func (d *database) stage(transaction sqlstore.Transaction) error {
	if err := d.writer.run(sqlstore.Exec("BEGIN IMMEDIATE")); err != nil {
		return err
	}
	if err := d.writer.run(transaction.Reads...); err != nil {
		return err
	}
	writes, err := transaction.Decide()
	if err != nil {
		return err
	}
	return d.writer.run(writes...)
}

// boundLog empties a log that has grown. SQLite starts the log over only at a moment when nobody
// reads it, and overlapping reads never leave one. Reads are short, so this makes the moment.
func (d *database) boundLog() {
	info, err := os.Stat(d.walPath)
	if err != nil || info.Size() < walLimit {
		d.walCeiling = walLimit
		return
	}
	if info.Size() < d.walCeiling {
		return
	}
	d.reading.Lock()
	defer d.reading.Unlock()
	var busy, frames, copied int64
	err = d.writer.run(sqlstore.Exec("PRAGMA wal_checkpoint(TRUNCATE)").Into(&busy, &frames, &copied))
	d.walCeiling = walLimit
	if err != nil || busy != 0 {
		// Another program is reading the file. To try at every commit would slow them all.
		d.walCeiling += info.Size()
	}
}

func code(err error) int {
	if failure, found := errors.AsType[*sqlite.Error](err); found {
		return failure.Code() & 0xff // The upper bits only refine it.
	}
	return sqlite3.SQLITE_OK
}

func translate(err error) error {
	switch code(err) {
	case sqlite3.SQLITE_FULL:
		return fmt.Errorf("%w: %w", storage.ErrFull, err)
	case sqlite3.SQLITE_BUSY:
		return fmt.Errorf("%w: another program has locked the file: %w", storage.ErrUnavailable, err)
	}
	return err
}
