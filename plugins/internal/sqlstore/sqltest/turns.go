package sqltest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

// observed calls after whenever a transaction has ended, with the number of its writes.
type observed struct {
	sqlstore.Database
	after func(announced bool, writes int)
}

func (o observed) Write(ctx context.Context, transaction sqlstore.Transaction) error {
	decide, count := transaction.Decide, 0
	transaction.Decide = func() ([]sqlstore.Statement, error) {
		writes, err := decide()
		count = len(writes)
		return writes, err
	}
	err := o.Database.Write(ctx, transaction)
	o.after(transaction.Announce, count)
	return err
}

// Env is that of a host of its own.
func Env(t *testing.T) plugin.Env {
	return plugin.Env{Logger: hclog.NewNullLogger(), DataDir: t.TempDir(), Host: plugin.Host{ID: "host"}}
}

func open(t *testing.T, database sqlstore.Database) *sqlstore.Store {
	t.Helper()
	return openHost(t, database, Env(t)).Store
}

// Run runs the tests that need only a database with empty tables, which empty returns.
func Run(t *testing.T, empty func(*testing.T) sqlstore.Database) {
	for name, test := range map[string]func(*testing.T, sqlstore.Database){
		"writers take turns with compaction": writersTakeTurns,
		"compaction keeps an interval":       compactionKeepsAnInterval,
		"a newer schema is refused":          newerSchema,
		"a rewind under a running plugin":    rewindWhileRunning,
		"a rewind between two processes":     rewindWhileStopped,
		"a rewind that was written past":     rewindWrittenPast,
		"a rewind that two hosts meet":       rewindMetTwice,
		"a rewind to before a jump":          rewindRepeated,
		"a rewind of the clock too":          rewindOfTheClock,
		"a rewind during a reload":           rewindDuringReload,
		"a long absence is no rewind":        noFalseAlarm,
		"another store is left alone":        anotherStore,
		"space":                              space,
		"long keys":                          longKeys,
		"long keys with one head fill pages": aTieFillsPages,
		"a long key expires":                 aLongKeyExpires,
		"a long key reuses a lost revision":  aLongKeyIsRenewed,
	} {
		t.Run(name, func(t *testing.T) { test(t, empty(t)) })
	}
}

func writersTakeTurns(t *testing.T, database sqlstore.Database) {
	const writers, writes = 64, 16
	var groups, sweeps atomic.Int64
	var store *sqlstore.Store
	store = open(t, observed{database, func(announced bool, statements int) {
		if announced {
			groups.Add(1)
			return
		}
		if statements > 3*128+1 {
			t.Errorf("one transaction of a compaction has %d statements", statements)
		}
		Create(t, store, fmt.Sprint("between/", sweeps.Add(1)))
	}})
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			write := storage.Write{Key: fmt.Sprint(writer)}
			for range writes {
				outcome, err := store.Commit(t.Context(), write)
				write.IfRevision = outcome.Revision
				if err != nil || !outcome.Committed {
					t.Errorf("writing: %+v, %v", outcome, err)
				}
			}
		})
	}
	group.Wait()
	if groups.Load() > writers*writes/2 {
		t.Errorf("%d concurrent writes took %d transactions: they share too few", writers*writes, groups.Load())
	}
	Must(t, store.Compact(t.Context(), 1+writers*writes))
	if sweeps.Load() < 8 {
		t.Errorf("compacting %d revisions let a writer in only %d times", writers*writes, sweeps.Load())
	}
}

func compactionKeepsAnInterval(t *testing.T, database sqlstore.Database) {
	store := open(t, database)
	pass := store.Loops(sqlstore.DefaultCompactionInterval)[0].Run
	var want int64
	for i := range 3 {
		revision := Create(t, store, fmt.Sprint(i))
		Must(t, pass(t.Context()))
		if got := Number(t, database, `SELECT compacted FROM bulkhead_meta`); got != want {
			t.Fatalf("pass %d compacted to %d, want %d", i, got, want)
		}
		want = revision
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that says %q", err, text)
	}
}

func newerSchema(t *testing.T, database sqlstore.Database) {
	running := open(t, database)
	Execute(t, database, `UPDATE bulkhead_meta SET schema_version = 3`)
	_, err := running.Commit(t.Context(), storage.Write{Key: "k"})
	wantError(t, err, "run a newer plugin")
	Execute(t, database, `ALTER TABLE bulkhead_meta RENAME COLUMN swept TO renamed`)
	_, err = sqlstore.Open(t.Context(), database, time.Hour, Env(t))
	wantError(t, err, "schema version 3, and this plugin reads only up to 2")
}

func space(t *testing.T, database sqlstore.Database) { storagetest.RunSpace(t, open(t, database)) }
