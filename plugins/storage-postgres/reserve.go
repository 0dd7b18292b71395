package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// ballast is a table that only takes up room. It is dropped when a write that makes room finds the disk
// full, and is made again, as large as fits, before an ordinary put can take what was freed.
type ballast struct {
	table string
	pages int64
	// givenUpFor is the least urgent write that may have its room.
	givenUpFor sqlstore.Urgency
}

// ballasts are in the order in which they are filled. They are given up from the last.
var ballasts = []ballast{
	{"bulkhead_reserve_deletes", 512, sqlstore.MakesRoom},
	{"bulkhead_reserve_puts", 1536, sqlstore.UsesReserve},
}

const (
	// A page at a fill factor of 10 takes so many rows. So the ballast is large on disk, and small in a dump.
	rowsPerPage    = 22
	refillInterval = time.Second

	ballastsSQL = `SELECT count(to_regclass('bulkhead_reserve_deletes')) + count(to_regclass('bulkhead_reserve_puts'))`
	// Naming the instance keeps this from making a table that pg_restore is about to make.
	weighSQL = `SELECT coalesce(pg_relation_size(to_regclass($1)), 0) / current_setting('block_size')::bigint,
		coalesce((SELECT 'TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace
			WHERE oid = (SELECT reltablespace FROM pg_class WHERE oid = 'bulkhead_log'::regclass)), ''), ` + instanceSQL
	makeBallastSQL = `CREATE UNLOGGED TABLE IF NOT EXISTS %s (filler int)
		WITH (fillfactor = 10, autovacuum_enabled = off, vacuum_truncate = off) %s`
)

// reserve belongs to whoever holds the writer's turn.
type reserve struct {
	filledAt time.Time
	// tables is how many ballasts the last transaction saw.
	tables  int64
	failing bool
}

// noteBallasts has a ballast refilled at once that another host has given up.
func (r *reserve) noteBallasts(tables int64) {
	if tables < r.tables {
		r.filledAt = time.Time{}
	}
	r.tables = tables
}

// refill fails no write: the tables may have room inside although the disk has none.
func (d *database) refill(ctx context.Context) {
	if time.Since(d.reserve.filledAt) < refillInterval {
		return
	}
	var err error
	for i := 0; i < len(ballasts) && err == nil; i++ {
		err = d.fill(ctx, ballasts[i])
	}
	lasting := err != nil && !errors.Is(err, storage.ErrFull) && !errors.Is(err, storage.ErrUnavailable)
	if lasting && !d.reserve.failing {
		d.logger.Warn("cannot keep a reserve, so a full disk may refuse deletes", "error", err)
	}
	d.reserve.filledAt, d.reserve.failing = time.Now(), lasting
}

// fill keeps the pages that an insert has taken even if it fails.
func (d *database) fill(ctx context.Context, b ballast) error {
	var pages, instance int64
	var tablespace string
	err := d.Read(ctx, sqlstore.Exec(weighSQL, b.table).Into(&pages, &tablespace, &instance))
	if err != nil || pages >= b.pages {
		return err
	}
	if err := d.aside(ctx, fmt.Sprintf(makeBallastSQL, b.table, tablespace)); err != nil {
		return err
	}
	rows := (b.pages - pages) * rowsPerPage
	return d.aside(ctx, fmt.Sprintf("INSERT INTO %s SELECT 0 FROM generate_series(1, %d)", b.table, rows))
}

// giveUp drops the next ballast that work of this urgency may have, and reports whether there was one.
func (d *database) giveUp(ctx context.Context, urgency sqlstore.Urgency) bool {
	for _, b := range slices.Backward(ballasts) {
		// Unlike TRUNCATE, this needs no new file.
		if urgency >= b.givenUpFor && d.aside(ctx, "DROP TABLE "+b.table) == nil {
			return true
		}
	}
	return false
}

// aside runs a statement whose loss does no harm, and so waits for no standby.
func (d *database) aside(ctx context.Context, statement string) error {
	return translate(bounded(ctx, d.limits.answer, func(ctx context.Context) error {
		_, err := d.pool.Exec(ctx, "SET LOCAL synchronous_commit = off; SET LOCAL "+briefLocks+"; "+statement)
		return err
	}))
}
