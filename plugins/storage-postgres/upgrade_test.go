package main

import (
	"testing"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
)

func upgradeDuringDump(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	d := connect(t, settings)
	_, err := d.pool.Exec(t.Context(), `ALTER TABLE bulkhead_log DROP COLUMN stamp; DROP TABLE bulkhead_swept;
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

	during := sqltest.Create(t, host(t, settings), "during")
	if got := version(); got != 1 {
		t.Fatalf("the schema is %d while the tables are held", got)
	}
	sqltest.Must(t, dump.Rollback(t.Context()))
	later := host(t, settings)
	sqltest.Create(t, later, "after")
	if item, got := sqltest.Get(t, later, "during"), version(); item.Revision != during || got != 2 {
		t.Errorf("after the dump the schema is %d, and the item %+v", got, item)
	}
}
