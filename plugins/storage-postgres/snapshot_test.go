package main

import (
	"context"
	"fmt"
	"testing"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// unsynced spares the test 10,000 syncs of the disk.
type unsynced struct{ *database }

func (u unsynced) Write(ctx context.Context, transaction sqlstore.Transaction) error {
	transaction.Reads = append(transaction.Reads, sqlstore.Exec("SET LOCAL synchronous_commit = off"))
	return u.database.Write(ctx, transaction)
}

// The work is the pages that the server looks at, in the tables and their indexes. One key takes every write,
// which is the worst case: it is read, updated, deleted and made again, with a time to live.
func openSnapshot(t *testing.T, server *postgrestest.Server, settings config.Config) {
	const commits, sampled = 10_000, 200
	// With one session, that session's report of its work is the whole.
	d := connect(t, config.Config{DSN: settings.DSN + "&pool_max_conns=1"})
	store := serve(t, unsynced{d})
	write := func(count int) {
		for i := range count {
			item := sqltest.Get(t, store, "hot")
			write := storage.Write{Key: "hot", IfRevision: item.Revision, Delete: i%10 == 9, TTL: timeout * 60}
			outcome, err := store.Commit(t.Context(), write)
			if sqltest.Must(t, err); i%1000 == 999 {
				sqltest.Must(t, store.Compact(t.Context(), outcome.Revision-500))
			}
		}
	}
	pages := func() int64 {
		sqltest.Must(t, d.Read(t.Context(), sqlstore.Exec("SELECT pg_stat_force_next_flush()")))
		return sqltest.Number(t, d, `SELECT sum(heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read)::bigint
			FROM pg_statio_user_tables`)
	}
	work := func() float64 {
		before := pages()
		write(sampled)
		return float64(pages()-before) / sampled
	}
	for i := range 1000 { // An index of one page would be cheaper than any in real use.
		sqltest.Create(t, store, fmt.Sprint("cold/", i))
	}
	free := work()
	release, err := server.HoldSnapshot(settings.DSN)
	sqltest.Must(t, err)
	defer func() { sqltest.Must(t, release()) }()
	write(commits)
	held := work()
	t.Logf("a read and a write look at %.1f pages, and at %.1f after %d commits under a snapshot", free, held, commits)
	if free < 1 || held > 1.5*free {
		t.Error("that is not under 1.5 times")
	}
}
