package sqlstore

import (
	"context"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// One sweep is as small as a group of writes, and writers get their turn between two.
	sweepRows, sweepBytes = groupWrites, groupBytes

	markSQL    = `UPDATE bulkhead_meta SET compacted = $1 WHERE id = 1`
	unsweptSQL = `SELECT l.revision, l.key, l.previous, l.deleted,
		coalesce((SELECT length(p.value) FROM bulkhead_log p WHERE p.revision = l.previous), 0)
		FROM bulkhead_log l WHERE l.revision >= (%s)
		AND l.revision <= (SELECT compacted FROM bulkhead_meta WHERE id = 1) ORDER BY l.revision LIMIT $1`
	dropRowSQL = `DELETE FROM bulkhead_log WHERE revision = $1`
	dropKeySQL = `DELETE FROM bulkhead_keys WHERE key = $1 AND revision = $2`
)

// sweptSQL reads and moves the revision that sweeps have reached, in each version of the schema.
var sweptSQL = map[int64]struct{ read, move string }{
	1: {`SELECT swept FROM bulkhead_meta WHERE id = 1`, `UPDATE bulkhead_meta SET swept = $1 WHERE swept = $2`},
	2: {
		`SELECT revision FROM bulkhead_swept ORDER BY revision DESC LIMIT 1`,
		`UPDATE bulkhead_swept SET revision = $1 WHERE revision = $2`,
	},
}

// Compact implements storage.Store. It returns when the rows are gone. The next call finishes the
// work of one that was cut short.
func (s *Store) Compact(ctx context.Context, revision int64) error {
	return s.compact(ctx, revision, false)
}

// RaiseRevision implements storage.Store.
func (s *Store) RaiseRevision(ctx context.Context, revision int64) error {
	return s.compact(ctx, revision, true)
}

func (s *Store) compact(ctx context.Context, revision int64, raise bool) error {
	mark := func(found *state) ([]Statement, error) {
		switch {
		case revision <= found.compacted:
			return nil, nil
		case revision <= found.revision():
			return []Statement{Exec(markSQL, revision)}, nil
		case !raise:
			return nil, storage.ErrFutureRevision
		}
		jump := logRow(point{revision, found.nextStamp()}, "", 0, 1, nil)
		return []Statement{jump, Exec(markSQL, revision)}, nil
	}
	err := s.idempotently(ctx, func() error { return s.transact(ctx, plan{true, MakesRoom, nil, mark}) })
	if err != nil {
		return err
	}
	removed := false
	for more := true; more; removed = removed || more {
		if err := s.idempotently(ctx, func() (err error) { more, err = s.sweep(ctx); return err }); err != nil {
			return err
		}
	}
	if !removed {
		return nil
	}
	return s.database.Reclaim(ctx)
}

// idempotently is retrying, for a transaction that does no harm when it is applied twice.
func (s *Store) idempotently(ctx context.Context, call func() error) error {
	return s.retrying(ctx, func() error { return repeatable(call()) })
}

// sweep removes what the next few compacted changes made obsolete: the value that each replaced
// and, for a deletion, the record of it. It reports whether there were any. The last change's own
// row is left to the next sweep, so that the compacted revision keeps its stamp.
func (s *Store) sweep(ctx context.Context) (more bool, err error) {
	var writes []Statement
	var swept, last, deletion int64
	version := min(max(s.version.Load(), 1), SchemaVersion)
	statement := Exec(fmt.Sprintf(unsweptSQL, sweptSQL[version].read), int64(sweepRows))
	statement.Scan = func(rows Rows) error {
		for size := int64(0); size < sweepBytes && rows.Next(); {
			var key []byte
			var previous, deleted, length int64
			if err := rows.Scan(&last, &key, &previous, &deleted, &length); err != nil {
				return err
			}
			size += length
			for _, obsolete := range []int64{deletion, previous} {
				if obsolete != 0 {
					writes = append(writes, Exec(dropRowSQL, obsolete))
				}
			}
			if deletion = 0; deleted != 0 {
				deletion, writes = last, append(writes, Exec(dropKeySQL, key, last))
			}
		}
		return nil
	}
	reads := []Statement{Exec(sweptSQL[version].read).Into(&swept), statement}
	err = s.transact(ctx, plan{false, MakesRoom, reads, func(found *state) ([]Statement, error) {
		s.tail.compact(found.compacted)
		if found.version != version {
			return nil, errAgain
		}
		if last <= swept {
			return nil, nil
		}
		if version == 1 && deletion != 0 { // The next sweep may be an older plugin's, which starts after this row.
			writes = append(writes, Exec(dropRowSQL, deletion))
		}
		return append(writes, Exec(sweptSQL[version].move, last, swept)), nil
	}})
	return last > swept, err
}

// DefaultCompactionInterval is that of kube-apiserver.
const DefaultCompactionInterval = plugin.Duration(5 * time.Minute)

// CheckCompactionInterval validates the setting of that name.
func CheckCompactionInterval(interval plugin.Duration) error {
	if interval < 0 {
		return fmt.Errorf("compactionInterval is %s: make it positive, or 0 to turn compaction off", interval)
	}
	return nil
}

// Loops keeps between one and two intervals of history. Hosts need not take turns: each compacts
// only to a revision that it saw a whole interval ago.
func (s *Store) Loops(interval plugin.Duration) []plugin.Loop {
	if interval == 0 {
		return nil
	}
	var seen int64
	return []plugin.Loop{{Name: "compaction", Interval: time.Duration(interval), Run: func(ctx context.Context) error {
		// The first pass only looks, so a start writes nothing and a restart never shortens the history.
		if seen > 0 {
			if err := s.Compact(ctx, seen); err != nil {
				return fmt.Errorf("compacting to revision %d: %w", seen, err)
			}
		}
		revision, err := s.Revision(ctx)
		if err == nil {
			seen = revision
		}
		return err
	}}}
}
