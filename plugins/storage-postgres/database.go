package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// database is a sqlstore.Database.
type database struct {
	pool *pgxpool.Pool
	// name marks this process's notifications, which it has no need to hear.
	name string
	// turn keeps this process's writers in order, and all but one of them off the pool.
	turn   chan struct{}
	limits limits
	logger hclog.Logger

	reserve reserve
	meter   meter
}

// PostgreSQL lets go of a row's lock only once the transaction is visible to all.
var begin = []sqlstore.Statement{
	sqlstore.Exec("BEGIN ISOLATION LEVEL READ COMMITTED"), sqlstore.Exec(durableSQL),
	sqlstore.Exec("SELECT FROM bulkhead_meta WHERE id = 1 FOR UPDATE"),
}

const (
	// A failover brings another server, and pg_restore other indexes. It makes each only when its table has been
	// filled, so to name them also keeps tables that are half restored from being served.
	instanceSQL = `(date_part('epoch', pg_postmaster_start_time()) * 1e6)::bigint
		+ 'bulkhead_meta_pkey'::regclass::bigint + 'bulkhead_keys_pkey'::regclass::bigint
		+ 'bulkhead_log_pkey'::regclass::bigint + 'bulkhead_log_key'::regclass::bigint`

	// markSQL tells a session from those of the first release. The lock's numbers are "bulk" in ASCII, and the schema.
	markSQL = `SELECT pg_advisory_lock_shared(1651862635, 2)`
	// A DSN can set another name, and another user's query is hidden, so either sign counts. A session that has
	// only just begun, or is checking what it has connected to, has no mark yet and may be this plugin's own.
	olderPluginsSQL = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
		AND (application_name = 'bulkhead' OR query = 'LISTEN ` + channel + `') AND pid NOT IN (SELECT pid FROM pg_locks
			WHERE locktype = 'advisory' AND classid = 1651862635 AND objid = 2 AND pid IS NOT NULL)
		AND (query <> '' OR state = 'disabled') AND query NOT LIKE '%` + markSQL + `'
		AND query NOT IN ('show transaction_read_only', '` + processSQL + `')`
)

var dialect = sqlstore.Dialect{
	Integer: "bigint", Bytes: "bytea", KeysOptions: "WITH (fillfactor = 70)",
	Now:      `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`,
	Instance: instanceSQL, OlderPlugins: olderPluginsSQL,
	// The steps are one statement, since the driver prepares all of a batch before it runs any.
	Upgrade: func(steps []string) []string {
		return []string{`DO $$ BEGIN SET LOCAL ` + briefLocks + `;` + strings.Join(steps, ";") + `;
			ALTER TABLE bulkhead_keys DROP CONSTRAINT bulkhead_keys_pkey, ADD PRIMARY KEY (key, revision);
			ALTER TABLE bulkhead_swept SET (vacuum_truncate = off); END $$`}
	},
}

// briefLocks is for work that needs a table to itself. While it waits, as for pg_dump, so does every read.
const briefLocks = `lock_timeout = '2s'`

func (d *database) Dialect() sqlstore.Dialect { return dialect }

func (d *database) Reconnect() { d.pool.Reset() }

func (d *database) Read(ctx context.Context, reads ...sqlstore.Statement) error {
	connection, err := d.pool.Acquire(ctx)
	if err != nil {
		return translate(err)
	}
	defer connection.Release()
	return translate(d.send(ctx, connection, reads...))
}

func (d *database) Write(ctx context.Context, transaction sqlstore.Transaction) error {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return translate(ctx.Err())
	}
	if transaction.Urgency == sqlstore.Ordinary {
		d.refill(ctx)
	}
	err := d.transact(ctx, transaction)
	if errors.Is(err, storage.ErrFull) && d.giveUp(ctx, transaction.Urgency) {
		d.reserve.filledAt = time.Time{}
		return sqlstore.ErrRoomMade
	}
	return err
}

func (d *database) transact(ctx context.Context, transaction sqlstore.Transaction) error {
	connection, err := d.pool.Acquire(ctx)
	if err != nil {
		return translate(err)
	}
	defer connection.Release() // The pool closes one that is still in a transaction.
	locked := d.evictWhileWaiting(ctx, connection.Conn().PgConn().PID())
	var tables int64
	census := []sqlstore.Statement{sqlstore.Exec(ballastsSQL).Into(&tables)}
	err = d.send(ctx, connection, slices.Concat(begin, census, transaction.Reads)...)
	if locked(); err != nil {
		return translate(err)
	}
	d.reserve.noteBallasts(tables)
	writes, err := transaction.Decide()
	if err != nil || len(writes) == 0 {
		_ = d.send(ctx, connection, sqlstore.Exec("ROLLBACK")) // What was read stands either way.
		return err
	}
	if transaction.Announce {
		writes = append(writes, sqlstore.Exec("SELECT pg_notify('"+channel+"', $1)", d.name))
	}
	writes = append(writes, sqlstore.Exec("COMMIT"))
	err = commit(connection.Conn(), func() error { return d.send(ctx, connection, writes...) })
	if errors.Is(err, storage.ErrFull) {
		_ = d.send(ctx, connection, sqlstore.Exec("ROLLBACK")) // A new session may find no room to start.
	}
	return err
}

// send makes one round trip. A server that is silent, or no longer the primary, is that for all the
// pool's connections, so they are all made anew: the DSN may lead to its successor.
func (d *database) send(ctx context.Context, connection *pgxpool.Conn, statements ...sqlstore.Statement) error {
	trip, cancel := context.WithTimeout(ctx, d.limits.answer)
	defer cancel()
	err := connection.SendBatch(trip, batch(statements)).Close()
	var refusal *pgconn.PgError
	if err != nil && (trip.Err() != nil && ctx.Err() == nil || errors.As(err, &refusal) && refusal.Code == readOnly) {
		d.pool.Reset()
	}
	return err
}

func batch(statements []sqlstore.Statement) *pgx.Batch {
	var queue pgx.Batch
	for _, statement := range statements {
		if queued := queue.Queue(statement.SQL, statement.Args...); statement.Scan != nil {
			queued.Query(func(rows pgx.Rows) error { return statement.Scan(rows) })
		}
	}
	return &queue
}

const (
	diskFull, readOnly, protocolViolation = "53100", "25006", "08P01"
	noSuchStatement, duplicateStatement   = "26000", "42P05"
)

// passing holds the starts of the SQLSTATE codes that time may cure: a broken connection, a session
// that was ended or made read-only, a rolled-back transaction, a table that is being restored, a lack
// of resources, a server that is not ready or is shutting down.
var passing = []string{"08", readOnly, "25P03", "40", "42P01", "53", "55", "57"}

// translate is for calls that had no effect.
func translate(err error) error {
	var refusal *pgconn.PgError
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &refusal):
	case refusal.Code == diskFull:
		return fmt.Errorf("%w: make room on the database's disk: %w", storage.ErrFull, err)
	case refusal.Code == noSuchStatement, refusal.Code == duplicateStatement:
		return fmt.Errorf("%w: %w", errSharedSessions, err)
	case !slices.ContainsFunc(passing, func(start string) bool { return strings.HasPrefix(refusal.Code, start) }):
		return err
	}
	return fmt.Errorf("%w: %s", storage.ErrUnavailable, err.Error())
}
