package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// rewindFailover promotes a standby that lacks the latest commits.
func rewindFailover(r *run) {
	r.rewindBy(func() func() { return r.cluster.Postgres.LaggingStandby(r) }, true)
}

// rewindDump runs pg_restore under the hosts' open connections.
func rewindDump(r *run) {
	r.rewindBy(func() func() { return r.cluster.Postgres.Dump(r, r.cluster.DSN) }, true)
}

// rewindFile moves an older SQLite file into the place of the one that the plugin has open.
func rewindFile(r *run) {
	file := filepath.Join(r.victim.DataDir, "plugins", r.cluster.Plugin, "bulkhead.db")
	older := file + ".older"
	r.rewindBy(func() func() {
		r.must(r.victim.Stop()) // Only a clean stop leaves all in the one file.
		content, err := os.ReadFile(file)
		r.must(errors.Join(err, os.WriteFile(older, content, 0o600), r.victim.Start()))
		return func() { r.must(os.Rename(older, file)) }
	}, true)
}

// cutStandby stops a synchronous standby for longer than the plugin waits for a commit, and then promotes it.
// No write may be seen meanwhile that the standby lacks, so nothing is lost.
func cutStandby(r *run) {
	primary := r.cluster.Postgres
	standby := primary.Standby(r)
	awaitSQL := func(query, want string) {
		r.await(query+" gives "+want, func(context.Context) error {
			if got, err := primary.SQL(query); err != nil || got != want {
				return errors.Join(err, fmt.Errorf("got %q", got))
			}
			return nil
		})
	}
	awaitSQL("ALTER SYSTEM SET synchronous_standby_names = 'standby'", "ALTER SYSTEM")
	awaitSQL("SELECT pg_reload_conf()", "t")
	awaitSQL("SELECT sync_state FROM pg_stat_replication", "sync")
	r.awaitWrites(r.everyHost()...)
	r.disruptStore(standby.Stop, func() {
		awaitSQL(`SELECT count(*) FROM pg_stat_activity
			WHERE wait_event = 'SyncRep' AND query_start < now() - interval '12 s'`, "1")
		primary.FailOverTo(r, standby)
	})
}
