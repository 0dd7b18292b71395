package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// durableSQL is run in each transaction, so that neither a reload of the server's settings nor a pooler can undo
// it. The second setting lets the warning of a cancelled wait through.
const durableSQL = `SELECT set_config('client_min_messages', 'warning', true),
	CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`

// commitGuard keeps one connection's COMMIT from being cancelled. A commit that waits for a synchronous standby
// is invisible. Cancelled, it becomes visible and reports success, although a failover would lose it. The driver
// sends a cancel request whenever it gives a connection up, and dials to do so: that dial is refused.
type commitGuard struct {
	// unanswered stays set on a connection that was given up in a commit.
	unanswered atomic.Bool
	// cancelled says that someone else cancelled the wait.
	cancelled bool
}

const guardKey = "commitGuard"

// guardCommits is given each new connection's own copy of the config.
func guardCommits(_ context.Context, config *pgx.ConnConfig) error {
	guard, dial := &commitGuard{}, config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if guard.unanswered.Load() {
			return nil, errors.New("a commit is never cancelled")
		}
		return dial(ctx, network, address)
	}
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		// The warning has no code of its own, and its text is translated.
		if notice.Routine == "SyncRepWaitForLSN" {
			guard.cancelled = true
		}
	}
	config.AfterConnect = func(_ context.Context, connection *pgconn.PgConn) error {
		connection.CustomData()[guardKey] = guard
		return nil
	}
	return nil
}

// commit calls send, which ends with a COMMIT. Any error but storage.ErrOutcomeUnknown means a rollback.
func commit(connection *pgx.Conn, send func() error) error {
	guard := connection.PgConn().CustomData()[guardKey].(*commitGuard)
	guard.cancelled = false
	guard.unanswered.Store(true)
	err := send()
	guard.unanswered.Store(connection.IsClosed())
	if guard.cancelled {
		return fmt.Errorf("%w: the wait for the synchronous standby was cancelled, so a failover may lose the write",
			storage.ErrOutcomeUnknown)
	}
	// Only an error that the session survives proves a rollback.
	var refusal *pgconn.PgError
	if err == nil || errors.As(err, &refusal) && refusal.SeverityUnlocalized == "ERROR" {
		return translate(err)
	}
	return fmt.Errorf("%w: %s", storage.ErrOutcomeUnknown, err.Error())
}
