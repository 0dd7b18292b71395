package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
)

const (
	// Every statement has one right plan, along an index. Left to choose, the planner scans a table
	// that was small when it last looked, and keeps that plan while the table grows.
	sessionSQL = `SET enable_seqscan = off; SET enable_bitmapscan = off;
		SET enable_hashjoin = off; SET enable_mergejoin = off;
		SET enable_sort = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
		SET default_transaction_isolation = 'read committed';
		SET idle_in_transaction_session_timeout = %d`

	// The lock's number is "bulkhead" in ASCII.
	foundingLockSQL = `SELECT pg_advisory_xact_lock(7094695996560859492)`
	foundedSQL      = `SELECT EXISTS (SELECT FROM pg_tables
		WHERE schemaname = current_schema() AND tablename = 'bulkhead_meta')`
	// Cutting empty pages off a table takes a lock that would stop writers.
	tuningSQL = `ALTER TABLE bulkhead_meta SET (vacuum_truncate = off);
		ALTER TABLE bulkhead_log SET (vacuum_truncate = off);
		ALTER TABLE bulkhead_keys SET (vacuum_truncate = off)`
)

// errNoTables keeps empty tables out of the way of a pg_restore that has dropped the old ones.
var errNoTables = errors.New("the database holds no cluster, and the one that this host serves was expected; " +
	"nothing has been changed. Let pg_restore finish, correct the DSN, " +
	"or load a backup with 'bulkhead storage restore'")

// open makes the tables if they are missing, unless they are expected.
func open(
	ctx context.Context, config *pgxpool.Config, expected bool, limits limits, logger hclog.Logger,
) (*database, error) {
	connection := config.ConnConfig
	connection.ConnectTimeout = cmp.Or(connection.ConnectTimeout, connectTimeout)
	connection.RuntimeParams["application_name"] = cmp.Or(connection.RuntimeParams["application_name"], "bulkhead")
	// A standby would answer reads from the past.
	connection.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	probe := func(ctx context.Context) error { return refuseSharedSessions(ctx, connection) }
	if err := bounded(ctx, 2*connection.ConnectTimeout*time.Duration(1+len(connection.Fallbacks)), probe); err != nil {
		return nil, err
	}
	config.BeforeConnect = guardCommits
	config.AfterConnect = func(ctx context.Context, connection *pgx.Conn) error {
		// No caller's deadline reaches here, and a connection that hangs would keep its place in the pool.
		return bounded(ctx, connection.Config().ConnectTimeout, func(ctx context.Context) error {
			_, err := connection.Exec(ctx, fmt.Sprintf(sessionSQL, limits.stall.Milliseconds())+";"+markSQL)
			return err
		})
	}
	config.PingTimeout = cmp.Or(config.PingTimeout, pingTimeout)
	// pgx waits 15 s for the server to hang up a broken connection, which keeps its place in the pool meanwhile.
	config.BeforeClose = func(connection *pgx.Conn) {
		if socket := connection.PgConn().Conn(); connection.IsClosed() {
			time.AfterFunc(hangUpLimit, func() { _ = socket.Close() })
		}
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	if err := establish(ctx, pool, expected); err != nil {
		pool.Close()
		return nil, err
	}
	return &database{pool: pool, name: rand.Text(), turn: make(chan struct{}, 1), limits: limits, logger: logger}, nil
}

// establish lets only one of the hosts that start together make the tables.
func establish(ctx context.Context, pool *pgxpool.Pool, expected bool) error {
	connection, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer connection.Release() // The pool closes one that is still in a transaction.
	tx, err := connection.Begin(ctx)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, durableSQL+";"+foundingLockSQL); err != nil {
		return err
	}
	if err := makeTables(ctx, tx, expected); err != nil {
		return err
	}
	return commit(connection.Conn(), func() error { return tx.Commit(ctx) })
}

func makeTables(ctx context.Context, tx pgx.Tx, expected bool) error {
	var founded bool
	if err := tx.QueryRow(ctx, foundedSQL).Scan(&founded); err != nil || founded {
		return err
	}
	if expected {
		return errNoTables
	}
	for _, statement := range append(dialect.Schema(), sqlstore.Exec(tuningSQL)) {
		if _, err := tx.Exec(ctx, statement.SQL); err != nil {
			return fmt.Errorf("making the tables (the user should own the database): %w", err)
		}
	}
	return nil
}
