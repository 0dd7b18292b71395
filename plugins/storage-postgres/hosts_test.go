package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const timeout = time.Minute

// watch follows a new store from its start. The result checks the keys of the next events, and
// that their revisions have no gap.
func watch(t *testing.T, store storage.Store) (expect func(keys ...string)) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	watcher, err := store.Watch(ctx, storage.WatchRequest{After: 1})
	sqltest.Must(t, err)
	revision := int64(1)
	return func(want ...string) {
		t.Helper()
		var got []string
		for len(got) < len(want) {
			batch, err := watcher.Next()
			sqltest.Must(t, err)
			for _, event := range batch.Events {
				if revision++; event.Revision != revision {
					t.Fatalf("the event of %q has revision %d, want %d", event.Key, event.Revision, revision)
				}
				got = append(got, event.Key)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("the watch gave %q, want %q", got, want)
		}
	}
}

func await(t *testing.T, server *postgrestest.Server, query, want string) {
	t.Helper()
	for deadline := time.Now().Add(timeout); administer(t, server, query) != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s never gave %s", query, want)
		}
	}
}

func createLater(t *testing.T, store storage.Store, key string) <-chan error {
	result := make(chan error, 1)
	go func() {
		outcome, err := store.Commit(t.Context(), storage.Write{Key: key})
		if err == nil && !outcome.Committed {
			err = fmt.Errorf("%q exists", key)
		}
		result <- err
	}()
	return result
}

func hostsShareACounter(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	const writers, increments = 8, 20
	var hosts [2]plugin.Instance[storage.Store]
	var failures [writers]error
	var group sync.WaitGroup
	for i := range hosts {
		group.Go(func() { hosts[i], failures[i] = startPolling(t.Context(), sqltest.Env(t), settings, time.Hour) })
	}
	group.Wait()
	sqltest.Must(t, errors.Join(failures[:]...))
	for _, instance := range hosts {
		t.Cleanup(func() { sqltest.Must(t, instance.Stop(context.Background())) })
	}
	for i := range writers {
		group.Go(func() {
			for done := 0; done < increments && failures[i] == nil; {
				item, _, err := hosts[i%2].Service.Get(t.Context(), "counter")
				count, _ := strconv.Atoi(string(item.Value)) // absent at first
				outcome, failure := hosts[i%2].Service.Commit(t.Context(), storage.Write{
					Key: "counter", IfRevision: item.Revision, Value: []byte(strconv.Itoa(count + 1)),
				})
				if failures[i] = errors.Join(err, failure); outcome.Committed {
					done++
				}
			}
		})
	}
	group.Wait()
	sqltest.Must(t, errors.Join(failures[:]...))
	for _, instance := range hosts {
		item, _, err := instance.Service.Get(t.Context(), "counter")
		if err != nil || string(item.Value) != strconv.Itoa(writers*increments) {
			t.Errorf("the counter is %s (%v), want %d", item.Value, err, writers*increments)
		}
		watch(t, instance.Service)(slices.Repeat([]string{"counter"}, writers*increments)...)
	}
}

const blocked = "FROM pg_stat_activity WHERE wait_event_type = 'Lock'"

// holdCommit makes the transaction that writes the key "late" wait inside its COMMIT, until release.
func holdCommit(t *testing.T, settings config.Config) (release func()) {
	connection, err := pgx.Connect(t.Context(), settings.DSN)
	sqltest.Must(t, err)
	release = func() { _ = connection.Close(context.Background()) }
	t.Cleanup(release)
	_, err = connection.Exec(t.Context(), `SELECT pg_advisory_lock(1);
		CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON bulkhead_log INITIALLY DEFERRED
			FOR EACH ROW WHEN (NEW.key = 'late') EXECUTE FUNCTION hold()`)
	sqltest.Must(t, err)
	return release
}

func lateCommit(t *testing.T, server *postgrestest.Server, settings config.Config) {
	slow, quick := host(t, settings), host(t, settings)
	release := holdCommit(t, settings)
	late := createLater(t, slow, "late")
	await(t, server, "SELECT count(*) "+blocked, "1")
	eager := createLater(t, quick, "eager")
	await(t, server, "SELECT count(*) "+blocked, "2")
	if revision, err := quick.Revision(t.Context()); err != nil || revision != 1 {
		t.Fatalf("while the first commit is held up, the revision is %d (%v), want 1", revision, err)
	}
	release()
	sqltest.Must(t, errors.Join(<-late, <-eager))
	watch(t, slow)("late", "eager")
	watch(t, quick)("late", "eager")
}

func commitCutOff(t *testing.T, server *postgrestest.Server, settings config.Config) {
	store := host(t, settings)
	release := holdCommit(t, settings)
	late := createLater(t, store, "late")
	await(t, server, "SELECT pg_terminate_backend(pid) "+blocked, "t")
	if err := <-late; !errors.Is(err, storage.ErrOutcomeUnknown) {
		t.Fatalf("got error %v, want an unknown outcome", err)
	}
	release()
	sqltest.Create(t, store, "next")
	watch(t, store)("next")
}

func lostListener(t *testing.T, server *postgrestest.Server, settings config.Config) {
	writer, reader := host(t, settings), host(t, settings)
	pool, err := settings.Pool()
	sqltest.Must(t, err)
	name := pool.ConnConfig.Database
	listeners := "FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND datname = '" + name + "'"
	expect := watch(t, reader)
	await(t, server, "SELECT count(*) "+listeners, "2")
	sqltest.Create(t, writer, "heard")
	expect("heard")

	administer(t, server, "ALTER DATABASE "+name+" ALLOW_CONNECTIONS false")
	await(t, server, "SELECT count(pg_terminate_backend(pid)) "+listeners, "0")
	sqltest.Create(t, writer, "missed")
	administer(t, server, "ALTER DATABASE "+name+" ALLOW_CONNECTIONS true")
	expect("missed")
	sqltest.Create(t, writer, "heard again")
	expect("heard again")
}

func pollFindsWrites(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	deaf, err := sqlstore.Open(t.Context(), connect(t, settings), 20*time.Millisecond, sqltest.Env(t))
	sqltest.Must(t, err)
	defer deaf.Close()
	writer, expect := host(t, settings), watch(t, deaf)
	for _, key := range []string{"a", "b"} {
		sqltest.Create(t, writer, key)
		expect(key)
	}
}

func restart(t *testing.T, server *postgrestest.Server, settings config.Config) {
	writer, reader := host(t, settings), host(t, settings)
	expect := watch(t, reader)
	for how, end := range map[string]func(){"stop": server.Stop, "crash": server.Crash} {
		sqltest.Create(t, writer, "before the "+how)
		end()
		waiting := createLater(t, writer, "during the "+how)
		sqltest.Must(t, server.Resume())
		// A recovery on a busy machine can outlast a call's timeout. That call had no effect.
		if err := <-waiting; errors.Is(err, storage.ErrUnavailable) {
			sqltest.Create(t, writer, "during the "+how)
		} else {
			sqltest.Must(t, err)
		}
		expect("before the "+how, "during the "+how)
	}
}
