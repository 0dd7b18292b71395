package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	tables = "bulkhead_keys, bulkhead_log, bulkhead_meta"
	// Schema 1 lacks this one.
	sweptTable = "bulkhead_swept"

	sizeSQL = `SELECT pg_total_relation_size('bulkhead_keys') + pg_total_relation_size('bulkhead_log')`
)

// Admit leaves it to the server, whose disk can't be seen from here.
func (d *database) Admit(storage.Write) error { return nil }

// Usage counts free space inside the tables as used, since only a scan or an extension could tell how much it is.
func (d *database) Usage(ctx context.Context) (storage.Usage, error) {
	var size int64
	err := d.Read(ctx, sqlstore.Exec(sizeSQL).Into(&size))
	return storage.Usage{Size: size, Used: size}, err
}

// Reclaim does not leave it to autovacuum, which waits until a fifth of a table is dead.
func (d *database) Reclaim(ctx context.Context) error {
	return translate(bounded(ctx, vacuumLimit, func(ctx context.Context) error {
		_, err := d.pool.Exec(ctx, "VACUUM (SKIP_LOCKED) "+tables+", "+sweptTable)
		return err
	}))
}

// Shrink copies each table in turn, and all hosts wait meanwhile.
func (d *database) Shrink(ctx context.Context) error {
	connection, err := pgx.ConnectConfig(ctx, d.pool.Config().ConnConfig)
	if err != nil {
		return translate(err)
	}
	defer func() { _ = bounded(context.WithoutCancel(ctx), connectTimeout, connection.Close) }()
	if _, err = connection.Exec(ctx, "SET "+briefLocks); err == nil {
		_, err = connection.Exec(ctx, "VACUUM (FULL) "+tables)
	}
	if err != nil {
		return fmt.Errorf("%w (to shrink, the tables must be free of pg_dump and other long transactions, "+
			"and the disk must have room for a copy of their items)", translate(err))
	}
	return nil
}
