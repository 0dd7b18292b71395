package main

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func TestFailover_Slow(t *testing.T) {
	server := postgrestest.Start(t)
	settings, env := newDatabase(t, server), sqltest.Env(t)
	rewinds := sqltest.Metered(t, &env)
	instance, err := start(t.Context(), env, settings)
	sqltest.Must(t, err)
	defer func() { sqltest.Must(t, instance.Stop(context.Background())) }()
	store := instance.Service

	kept := sqltest.Create(t, store, "kept")
	watcher := sqltest.Follow(t, store, kept)
	server.LaggingStandby(t)()
	next := sqltest.Create(t, store, "next")
	if batch, err := watcher.Next(); err != nil || next != kept+1 || batch.Revision != next || rewinds() != 0 {
		t.Fatalf("a failover that lost nothing led to revision %d, and a watch to %+v, %v", next, batch, err)
	}

	failOver := server.LaggingStandby(t)
	shown := sqltest.Create(t, store, "lost")
	watcher = sqltest.Follow(t, store, shown)
	failOver()
	sqltest.WantTold(t, watcher) // No call is needed for that.
	sqltest.WantRecovered(t, store, shown)
	if got := sqltest.Get(t, store, "kept"); got.Revision != kept || rewinds() != 1 {
		t.Errorf("an older item is %+v, and %d rewinds were counted", got, rewinds())
	}
}

func pgRestore(t *testing.T, server *postgrestest.Server, settings config.Config) {
	hosts := []storage.Store{host(t, settings), host(t, settings)}
	sqltest.Create(t, hosts[0], "kept")
	restore := server.Dump(t, settings.DSN)
	shown := sqltest.Create(t, hosts[0], "lost")
	restore()
	for _, store := range hosts {
		sqltest.WantRecovered(t, store, shown)
		if sqltest.Get(t, store, "kept").Revision == 0 {
			t.Error("an item of the dump is gone")
		}
	}
}

// pg_restore --jobs fills the tables in any order, and adds each one's indexes afterwards.
func halfRestored(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	d, store := connect(t, settings), host(t, settings)
	created := sqltest.Create(t, store, "k")
	sqltest.Get(t, store, "k")
	_, err := d.pool.Exec(t.Context(), `CREATE TABLE dumped AS SELECT * FROM bulkhead_keys; DELETE FROM bulkhead_keys;
		ALTER TABLE bulkhead_keys DROP CONSTRAINT bulkhead_keys_pkey`)
	sqltest.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if item, _, err := store.Get(ctx, "k"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a read did not wait for the restore: %+v, %v", item, err)
	}
	_, err = d.pool.Exec(t.Context(), `INSERT INTO bulkhead_keys SELECT * FROM dumped;
		ALTER TABLE bulkhead_keys ADD PRIMARY KEY (key, revision)`)
	sqltest.Must(t, err)
	if got := sqltest.Get(t, store, "k"); got.Revision != created {
		t.Errorf("after the restore the item is %+v", got)
	}
}

// pg_restore --clean drops every table before it makes any.
func restartWithoutTables(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	env := sqltest.Env(t)
	env.StorageSocket = filepath.Join(t.TempDir(), "storage")
	first, err := start(t.Context(), env, settings)
	sqltest.Must(t, err)
	sqltest.Create(t, first.Service, "k")
	sqltest.Must(t, first.Stop(t.Context()))
	d := connect(t, settings)
	_, err = d.pool.Exec(t.Context(), `DROP TABLE bulkhead_meta, bulkhead_log, bulkhead_keys, bulkhead_swept`)
	sqltest.Must(t, err)

	if _, err := start(t.Context(), env, settings); !errors.Is(err, errNoTables) {
		t.Errorf("the restart gave %v", err)
	}
	if sqltest.Number(t, d, `SELECT count(to_regclass('bulkhead_meta'))`) != 0 {
		t.Error("the restart has made tables")
	}
}
