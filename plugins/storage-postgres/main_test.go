package main

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

var quiet = hclog.NewNullLogger()

func newDatabase(t *testing.T, server *postgrestest.Server) config.Config {
	t.Helper()
	dsn, err := server.NewDatabase()
	sqltest.Must(t, err)
	return config.Config{DSN: dsn}
}

// host never polls, so whatever it learns of other hosts, notifications told it.
func host(t *testing.T, settings config.Config) storage.Store {
	t.Helper()
	instance, err := startPolling(t.Context(), sqltest.Env(t), settings, time.Hour)
	sqltest.Must(t, err)
	t.Cleanup(func() { sqltest.Must(t, instance.Stop(context.Background())) })
	return instance.Service
}

func connect(t *testing.T, settings config.Config) *database {
	t.Helper()
	return connectWithin(t, settings, defaultLimits)
}

func connectWithin(t *testing.T, settings config.Config, limits limits) *database {
	t.Helper()
	pool, err := settings.Pool()
	sqltest.Must(t, err)
	d, err := open(t.Context(), pool, false, limits, quiet)
	sqltest.Must(t, err)
	t.Cleanup(d.pool.Close)
	return d
}

func administer(t *testing.T, server *postgrestest.Server, statement string) string {
	t.Helper()
	result, err := server.SQL(statement)
	sqltest.Must(t, err)
	return result
}

// One server serves them all, since making a cluster takes longer than most of these do.
func TestOnPostgreSQL(t *testing.T) {
	server := postgrestest.Start(t)
	t.Run("conformance", func(t *testing.T) {
		storagetest.Run(t, func(t *testing.T) storage.Store { return host(t, newDatabase(t, server)) })
	})
	t.Run("shared", func(t *testing.T) {
		sqltest.Run(t, func(t *testing.T) sqlstore.Database { return connect(t, newDatabase(t, server)) })
	})
	for _, c := range []struct {
		name string
		run  func(*testing.T, *postgrestest.Server, config.Config)
	}{
		{"tables and log level off", levelsOff},
		{"commits are synced", commitsAreSynced},
		{"a full disk", fullDisk},
		{"a quota", quotaIsKept},
		{"a small disk", smallDisk},
		{"a wrong password", wrongPassword},
		{"hosts start together and share a counter", hostsShareACounter},
		{"a late commit", lateCommit},
		{"a commit that is cut off", commitCutOff},
		{"a lost LISTEN connection", lostListener},
		{"the poll", pollFindsWrites},
		{"a host that freezes with the lock", frozenWriter},
		{"a link that goes silent", silentLink},
		{"a failover", failover},
		{"poolers", poolers},
		{"libpq's parameters", libpqParameters},
		{"an open snapshot", openSnapshot},
		{"pg_restore", pgRestore},
		{"tables that are half restored", halfRestored},
		{"a restart while the tables are gone", restartWithoutTables},
		{"an upgrade during a dump", upgradeDuringDump},
		{"a restart", restart},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, server, newDatabase(t, server)) })
	}
}

// walInUse leaves out the segments that wait to be reused.
const walInUse = "SELECT sum(size) FROM pg_ls_waldir() WHERE name <= pg_walfile_name(pg_current_wal_lsn())"

func levelsOff(t *testing.T, server *postgrestest.Server, settings config.Config) {
	d := connect(t, settings)
	sqltest.LevelsOff(t, host(t, settings), d, func(round int) {
		size := sqltest.Number(t, d, `SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
			WHERE relkind = 'r' AND relname LIKE 'bulkhead%' AND relname NOT LIKE '%reserve%'`)
		if size > 5*sqltest.RoundBytes {
			t.Fatalf("after round %d, of %d bytes each, the tables have %d bytes", round, sqltest.RoundBytes, size)
		}
		if round%6 != 5 {
			return
		}
		// The server times its own checkpoints. What matters here is that nothing keeps them from dropping the log.
		administer(t, server, "CHECKPOINT")
		log, err := strconv.ParseInt(administer(t, server, walInUse), 10, 64)
		sqltest.Must(t, err)
		if log > 8*sqltest.RoundBytes {
			t.Fatalf("after round %d the write-ahead log keeps %d bytes", round, log)
		}
	})
}

func commitsAreSynced(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	for asked, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		var got string
		d := connect(t, config.Config{DSN: settings.DSN + "&options=-csynchronous_commit%3D" + asked})
		sqltest.Must(t, d.Write(t.Context(), sqlstore.Transaction{
			Reads:  []sqlstore.Statement{sqlstore.Exec("SHOW synchronous_commit").Into(&got)},
			Decide: func() ([]sqlstore.Statement, error) { return nil, nil },
		}))
		if got != want {
			t.Errorf("where synchronous_commit is %s, the plugin's is %s, want %s", asked, got, want)
		}
	}
}

// A trigger raises the error that the server gives when it can't extend a table.
func fullDisk(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	d, store := connect(t, settings), host(t, settings)
	sqltest.Execute(t, d, `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'`)
	sqltest.Execute(t, d, `CREATE TRIGGER refuse BEFORE INSERT ON bulkhead_log FOR EACH ROW
		WHEN (NEW.value = 'too much') EXECUTE FUNCTION refuse()`)
	sqltest.DeletesPassPuts(t, store, []byte("too much"))
	sqltest.Execute(t, d, `DROP TRIGGER refuse ON bulkhead_log`)
	outcome, err := store.Commit(t.Context(), storage.Write{Key: "k", Value: []byte("too much")})
	if err != nil || !outcome.Committed {
		t.Errorf("once there is room: %+v, %v", outcome, err)
	}
}

func wrongPassword(t *testing.T, server *postgrestest.Server, settings config.Config) {
	settings.DSN = strings.Replace(settings.DSN, server.Password, "hunter2", 1)
	_, err := start(t.Context(), sqltest.Env(t), settings)
	if err == nil || !strings.Contains(err.Error(), "password authentication failed") ||
		strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got error %v, want the reason and no password", err)
	}
}
