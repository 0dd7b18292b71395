package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// limits keep one party that has gone silent from holding up the others.
type limits struct {
	// stall is how long a host may hold the writers' lock without a word.
	stall time.Duration
	// answer bounds a round trip, the wait for that lock included. TCP would take a quarter of an hour.
	answer time.Duration
}

var defaultLimits = limits{stall: 5 * time.Second, answer: 10 * time.Second}

const (
	connectTimeout = 5 * time.Second
	// pingTimeout bounds the pool's test of a connection that has been idle.
	pingTimeout = 2 * time.Second
	hangUpLimit = 250 * time.Millisecond
	vacuumLimit = 10 * time.Minute

	// evictSQL ends this user's other sessions that have asked for the writers' lock and wait for their client.
	evictSQL = `SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE usename = session_user AND datname = current_database()
		AND wait_event_type = 'Client' AND pid <> $2::bigint
		AND state_change < clock_timestamp() - $1::bigint * interval '1 millisecond'
		AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'bulkhead_meta'::regclass AND mode = 'RowShareLock')`
)

// evictWhileWaiting frees the writers' lock from a host that is frozen or cut off, until locked is
// called. idle_in_transaction_session_timeout does that only between round trips. No time-out of
// the server's covers a session that has half of a batch, or whose result is not being read.
func (d *database) evictWhileWaiting(ctx context.Context, waiter uint32) (locked func()) {
	ctx, cancel := context.WithCancel(ctx)
	pause := d.limits.stall / 5
	timer := time.AfterFunc(pause, func() {
		for ctx.Err() == nil {
			if err := d.evict(ctx, waiter); err != nil && ctx.Err() == nil {
				d.logger.Warn("could not look for a stalled host that holds the writers' lock", "error", err)
			}
			retry.Sleep(ctx, pause)
		}
	})
	return func() {
		timer.Stop()
		cancel()
	}
}

// evict has a connection of its own, since the waiting writer may hold the pool's last.
func (d *database) evict(ctx context.Context, waiter uint32) error {
	connection, err := pgx.ConnectConfig(ctx, d.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	// The writer gets its lock, and so ends ctx, before this has its answer.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
	defer cancel()
	defer func() { _ = connection.Close(ctx) }()
	var ended int64
	err = connection.QueryRow(ctx, evictSQL, d.limits.stall.Milliseconds(), int64(waiter)).Scan(&ended)
	if ended > 0 {
		d.logger.Warn("ended the session of a stalled host that held the writers' lock")
	}
	return err
}
