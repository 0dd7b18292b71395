package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const processSQL = `SELECT pg_backend_pid()`

var errSharedSessions = errors.New("the DSN leads to a pooler in transaction or statement mode, where LISTEN, " +
	"prepared statements and session settings do not work: set pgbouncer's pool_mode to session for this " +
	"database, or connect to PostgreSQL directly")

// refuseSharedSessions fails unless a connection keeps one server process to itself. A pooler that lends them
// out by transaction either gives the first connection another one, or gives its own to the second.
// The probe sets and prepares nothing, so it leaves nothing behind for the pooler's other clients.
func refuseSharedSessions(ctx context.Context, config *pgx.ConnConfig) error {
	first, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = first.Close(ctx) }()
	own, err := serverProcess(ctx, first)
	if err != nil || own == first.PgConn().PID() { // A pooler greets its clients with a number of its own.
		return err
	}
	keepsItsOwn := func() error {
		current, err := serverProcess(ctx, first)
		if err == nil && current != own {
			return errSharedSessions
		}
		return err
	}
	if err := keepsItsOwn(); err != nil {
		return err
	}
	second, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = second.Close(ctx) }()
	_, err = second.Exec(ctx, "BEGIN")
	if refusal, found := errors.AsType[*pgconn.PgError](err); found && refusal.Code == protocolViolation {
		return fmt.Errorf("%w: %w", errSharedSessions, err)
	}
	if err != nil {
		return err
	}
	other, err := serverProcess(ctx, second)
	if err != nil {
		return err
	}
	if other == own {
		return errSharedSessions
	}
	return keepsItsOwn()
}

func serverProcess(ctx context.Context, connection *pgx.Conn) (id uint32, err error) {
	err = connection.QueryRow(ctx, processSQL, pgx.QueryExecModeSimpleProtocol).Scan(&id)
	return id, err
}
