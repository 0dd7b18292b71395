package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func upgradeDuringDump(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	d := connect(t, settings)
	_, err := d.pool.Exec(t.Context(), `ALTER TABLE bulkhead_log DROP COLUMN stamp, DROP COLUMN long_key;
		DROP TABLE bulkhead_swept;
		ALTER TABLE bulkhead_keys DROP CONSTRAINT bulkhead_keys_pkey, ADD PRIMARY KEY (key);
		UPDATE bulkhead_meta SET schema_version = 1`)
	sqltest.Must(t, err)
	dump, err := d.pool.Begin(t.Context())
	sqltest.Must(t, err)
	defer func() { _ = dump.Rollback(t.Context()) }()
	_, err = dump.Exec(t.Context(), `SET LOCAL idle_in_transaction_session_timeout = 0;
		LOCK bulkhead_meta, bulkhead_log, bulkhead_keys IN ACCESS SHARE MODE`)
	sqltest.Must(t, err)
	version := func() int64 { return sqltest.Number(t, d, `SELECT schema_version FROM bulkhead_meta`) }

	earlier, long := host(t, settings), strings.Repeat("k", 2049)
	during := sqltest.Create(t, earlier, "during")
	if got := version(); got != 1 {
		t.Fatalf("the schema is %d while the tables are held", got)
	}
	_, err = earlier.Commit(t.Context(), storage.Write{Key: long})
	if !errors.Is(err, storage.ErrUnsupported) || !strings.Contains(err.Error(), "still have schema 1") {
		t.Errorf("in schema 1 a long key gave %v", err)
	}
	// The statement that is prepared now must find the new column later.
	lastKey := func() (key string) {
		sqltest.Must(t, earlier.Range(t.Context(), storage.RangeRequest{}, func(page storage.Page) error {
			key = page.Items[len(page.Items)-1].Key
			return nil
		}))
		return key
	}
	if key := lastKey(); key != "during" {
		t.Errorf("in schema 1 the last key is %q", key)
	}
	sqltest.Must(t, dump.Rollback(t.Context()))
	starting, err := pgx.ConnectConfig(t.Context(), d.pool.Config().ConnConfig) // It is no older plugin's.
	sqltest.Must(t, err)
	defer func() { _ = starting.Close(t.Context()) }()
	later := host(t, settings)
	sqltest.Create(t, later, long)
	if key := lastKey(); key != long {
		t.Errorf("after the upgrade the last key is %q", key)
	}
	if item, got := sqltest.Get(t, later, "during"), version(); item.Revision != during || got != 2 {
		t.Errorf("after the dump the schema is %d, and the item %+v", got, item)
	}
}
