package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
)

// database is a sqlstore.Database.
type database struct {
	// file is replaced only with both turn and reading held. It is nil while there is none at the path.
	*file
	path string

	// turn is held by the writer. A channel serves those who wait for it in order.
	turn chan struct{}
	// reading is held shared by each read, and alone while the log is emptied.
	reading    sync.RWMutex
	walPath    string
	walCeiling int64

	limit quota.Limit
	// usage is as the last commit left it.
	usage atomic.Pointer[quota.Usage]
}

var dialect = sqlstore.Dialect{
	Integer: "INTEGER", Bytes: "BLOB", KeysOptions: "WITHOUT ROWID",
	Now: `CAST(unixepoch('subsec') * 1000 AS INTEGER)`, Instance: "0",
	// In the table a stamp lies behind the value, whose pages would all have to be read.
	Upgrade: func(steps []string) []string {
		return append(steps, `CREATE INDEX bulkhead_log_stamp ON bulkhead_log (revision, stamp)`)
	},
}

func (d *database) Dialect() sqlstore.Dialect { return dialect }

func (d *database) Read(ctx context.Context, reads ...sqlstore.Statement) error {
	for ctx.Err() == nil {
		if done, err := d.readUnlessSwapped(reads); done {
			return err
		}
		if err := d.inTurn(ctx, func() error { return nil }); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (d *database) readUnlessSwapped(reads []sqlstore.Statement) (done bool, err error) {
	d.reading.RLock()
	defer d.reading.RUnlock()
	if d.swapped() {
		return false, nil
	}
	return true, translate(d.readers.run(reads...))
}

// inTurn calls work as the only writer of the file that is at the path.
func (d *database) inTurn(ctx context.Context, work func() error) error {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return fmt.Errorf("%w: waiting for the writer: %w", storage.ErrUnavailable, ctx.Err())
	}
	if err := d.followPath(ctx); err != nil {
		return err
	}
	return work()
}

func (d *database) Write(ctx context.Context, transaction sqlstore.Transaction) error {
	return d.inTurn(ctx, func() error { return d.commit(transaction) })
}

func (d *database) commit(transaction sqlstore.Transaction) error {
	var usage quota.Usage
	err := d.stage(transaction)
	if err == nil {
		usage, err = d.measure()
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
	d.usage.Store(&usage)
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
