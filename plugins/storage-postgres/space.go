package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	tables  = "bulkhead_keys, bulkhead_log, bulkhead_meta"
	sizeSQL = `SELECT pg_total_relation_size('bulkhead_keys') + pg_total_relation_size('bulkhead_log')`
)

// Usage counts rows only for a quota. Without one, free space inside the tables counts as used.
func (d *database) Usage(ctx context.Context) (storage.Usage, error) {
	var size int64
	if err := d.Read(ctx, sqlstore.Exec(sizeSQL).Into(&size)); err != nil || d.meter.limit.Bytes == 0 {
		return storage.Usage{Size: size, Used: size}, err
	}
	err := d.count(ctx, false)
	return storage.Usage{Size: size, Used: d.meter.used.Load(), Quota: d.meter.limit.Bytes}, err
}

// Reclaim does not leave it to autovacuum, which waits until a fifth of a table is dead.
func (d *database) Reclaim(ctx context.Context) error {
	if err := d.count(ctx, true); err != nil {
		return err
	}
	err := d.vacuum(ctx)
	if errors.Is(err, storage.ErrFull) && d.giveUp(ctx, sqlstore.MakesRoom) { // Its maps of the tables may grow.
		err = d.vacuum(ctx)
	}
	return err
}

func (d *database) vacuum(ctx context.Context) error {
	return translate(bounded(ctx, vacuumLimit, func(ctx context.Context) error {
		_, err := d.pool.Exec(ctx, "VACUUM (SKIP_LOCKED) "+tables)
		return err
	}))
}

// Shrink copies each table in turn, and all hosts wait meanwhile. The planner's statistics quote
// values, so they are made anew too.
func (d *database) Shrink(ctx context.Context) error {
	connection, err := pgx.ConnectConfig(ctx, d.pool.Config().ConnConfig)
	if err != nil {
		return translate(err)
	}
	defer func() { _ = bounded(context.WithoutCancel(ctx), connectTimeout, connection.Close) }()
	if _, err = connection.Exec(ctx, "SET "+briefLocks); err == nil {
		_, err = connection.Exec(ctx, "VACUUM (FULL, ANALYZE) "+tables)
	}
	if err != nil {
		return fmt.Errorf("%w (to shrink, the tables must be free of pg_dump and other long transactions, "+
			"and the disk must have room for a copy of their items)", translate(err))
	}
	return nil
}
