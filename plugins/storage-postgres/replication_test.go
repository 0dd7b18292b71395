package main

import (
	"errors"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const waitingForStandby = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

func TestSynchronousStandby_Slow(t *testing.T) {
	primary := postgrestest.Start(t)
	settings := newDatabase(t, primary)
	administer(t, primary, "ALTER ROLE bulkhead SET client_min_messages = error")
	store, impatient := host(t, settings), connect(t, settings)
	impatient.limits.answer = time.Second
	standby := primary.Standby(t)
	administer(t, primary, "ALTER SYSTEM SET synchronous_standby_names = 'standby'")
	administer(t, primary, "SELECT pg_reload_conf()")
	await(t, primary, "SELECT sync_state FROM pg_stat_replication", "sync")
	sqltest.Execute(t, impatient, "CREATE TABLE written (id int)")

	standby.Stop()
	err := impatient.Write(t.Context(), sqlstore.Transaction{Decide: func() ([]sqlstore.Statement, error) {
		return []sqlstore.Statement{sqlstore.Exec("INSERT INTO written VALUES (1)")}, nil
	}})
	if !errors.Is(err, storage.ErrOutcomeUnknown) {
		t.Fatalf("a commit that outlasts its deadline: %v", err)
	}
	// The driver would have sent its cancel request by the time that it has let the connection go.
	for deadline := time.Now().Add(timeout); impatient.pool.Stat().TotalConns() > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the connection was never closed")
		}
	}
	if waiting := administer(t, primary, "SELECT count(*) "+waitingForStandby); waiting != "1" {
		t.Fatalf("%s commits wait for the standby, want 1", waiting)
	}
	if sqltest.Number(t, impatient, "SELECT count(*) FROM written") != 0 {
		t.Fatal("a write is visible that the standby lacks")
	}
	sqltest.Must(t, standby.Resume())
	sqltest.Create(t, store, "replicated")
	if sqltest.Number(t, impatient, "SELECT count(*) FROM written") != 1 {
		t.Fatal("the commit did not finish once the standby was back")
	}

	standby.Stop()
	cancelled := createLater(t, store, "cancelled")
	await(t, primary, "SELECT pg_cancel_backend(pid) "+waitingForStandby, "t")
	if err := <-cancelled; !errors.Is(err, storage.ErrOutcomeUnknown) {
		t.Fatalf("a commit whose wait an operator cancelled: %v", err)
	}
}

func poolers(t *testing.T, server *postgrestest.Server, settings config.Config) {
	for _, lines := range [][]string{
		{"pool_mode = transaction"},
		{"pool_mode = transaction", "default_pool_size = 1"},
		{"pool_mode = transaction", "server_round_robin = 1", "min_pool_size = 3"},
		{"pool_mode = statement"},
	} {
		_, err := start(t.Context(), sqltest.Env(t), config.Config{DSN: server.Pooler(t, settings.DSN, lines...)})
		if !errors.Is(err, errSharedSessions) {
			t.Errorf("with %q: got error %v, want the mode refused", lines, err)
		}
	}
	pooled := config.Config{DSN: server.Pooler(t, settings.DSN, "pool_mode = session")}
	expect := watch(t, host(t, pooled))
	sqltest.Create(t, host(t, pooled), "k")
	expect("k")
}

func libpqParameters(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	settings.DSN += "&keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=9000" +
		"&client_encoding=LATIN1&gssencmode=disable&fallback_application_name=other&hostaddr=127.0.0.1&host=localhost"
	var name string
	sqltest.Must(t, connect(t, settings).Read(t.Context(), sqlstore.Exec("SHOW application_name").Into(&name)))
	if name != "other" {
		t.Errorf("the application's name is %q", name)
	}
}
