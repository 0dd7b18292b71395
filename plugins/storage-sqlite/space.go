package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
)

const (
	// walLimit is the size at which the write-ahead log is emptied by force.
	walLimit = 16 << 20

	// In this mode SQLite can move pages down and cut the file, in small steps that need no room for a copy.
	// It can be chosen only for an empty file, or with a VACUUM.
	incrementalPragma, incrementalMode = "auto_vacuum(2)", 2
	releaseSQL                         = "PRAGMA incremental_vacuum(256)"
)

func (d *database) Admit(write storage.Write) error {
	return d.limit.AdmitWrite(*d.usage.Load(), write)
}

func (d *database) Usage(context.Context) (storage.Usage, error) {
	usage := d.limit.Report(*d.usage.Load())
	if log, err := os.Stat(d.walPath); err == nil {
		usage.Size += log.Size()
	}
	return usage, nil
}

// Reclaim leaves freed pages for SQLite to reuse, unless the disk is so short that puts would still be refused.
func (d *database) Reclaim(ctx context.Context) error {
	if (quota.Limit{Dir: d.limit.Dir}).Admit(*d.usage.Load(), storage.MaxValueBytes) == nil {
		return nil
	}
	return d.release(ctx)
}

func (d *database) Shrink(ctx context.Context) error {
	if err := d.inTurn(ctx, d.rewrite); err != nil {
		return err
	}
	return d.release(ctx)
}

// rewrite copies the items, which alone is sure to leave nothing of a compacted value between a page's rows.
// Where there is no room for that, a file can shrink without, unless an earlier release made it.
func (d *database) rewrite() error {
	var mode int64
	if err := d.writer.run(sqlstore.Exec("PRAGMA auto_vacuum").Into(&mode)); err != nil {
		return translate(err)
	}
	optional, used := mode == incrementalMode, d.usage.Load().Used
	if optional && (quota.Limit{Dir: d.limit.Dir}).Admit(quota.Usage{}, int(2*used)) != nil {
		return nil
	}
	err := translate(d.writer.run(sqlstore.Exec("PRAGMA "+incrementalPragma), sqlstore.Exec("VACUUM")))
	switch {
	case err == nil:
		return nil
	case optional && errors.Is(err, storage.ErrFull):
		return d.emptyLog()
	}
	return errors.Join(fmt.Errorf("rewriting the file, which needs room for a copy of its items "+
		"both beside it and in TMPDIR: %w", err), d.emptyLog())
}

// release cuts the free pages off the file. Writers get their turn between two steps.
func (d *database) release(ctx context.Context) error {
	for moved := true; moved; {
		moved = false
		step := sqlstore.Exec(releaseSQL)
		step.Scan = func(rows sqlstore.Rows) error {
			for rows.Next() { // Each row is a page.
				moved = true
			}
			return nil
		}
		nothing := func() ([]sqlstore.Statement, error) { return nil, nil }
		if err := d.Write(ctx, sqlstore.Transaction{Reads: []sqlstore.Statement{step}, Decide: nothing}); err != nil {
			return err
		}
	}
	return d.inTurn(ctx, d.emptyLog)
}

func (f *file) measure() (quota.Usage, error) {
	var pages, free int64
	err := f.writer.run(sqlstore.Exec("PRAGMA page_count").Into(&pages),
		sqlstore.Exec("PRAGMA freelist_count").Into(&free))
	return quota.Usage{Used: (pages - free) * f.pageBytes, Reusable: free * f.pageBytes}, err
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
	if d.walCeiling = walLimit; d.emptyLog() != nil {
		d.walCeiling += info.Size() // To try at every commit would slow them all.
	}
}

// emptyLog folds the log into the file. The caller has the turn.
func (d *database) emptyLog() error {
	d.reading.Lock()
	defer d.reading.Unlock()
	return d.checkpoint()
}

func (f *file) checkpoint() error {
	var busy, frames, copied int64
	err := f.writer.run(sqlstore.Exec("PRAGMA wal_checkpoint(TRUNCATE)").Into(&busy, &frames, &copied))
	if err == nil && busy != 0 {
		return fmt.Errorf("%w: another program is reading the file, so its log can't be emptied",
			storage.ErrUnavailable)
	}
	return translate(err)
}
