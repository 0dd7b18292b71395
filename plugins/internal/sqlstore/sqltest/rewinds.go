package sqltest

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

// save copies the tables. The result puts their rows back under the open connections, so that only the
// history itself shows the rewind.
func save(t *testing.T, database sqlstore.Database) (rewind func()) {
	var back []sqlstore.Statement
	for _, table := range []string{"bulkhead_log", "bulkhead_keys", "bulkhead_swept"} {
		Execute(t, database, fmt.Sprintf("CREATE TABLE saved_%[1]s AS SELECT * FROM %[1]s", table))
		back = append(back, sqlstore.Exec("DELETE FROM "+table),
			sqlstore.Exec(fmt.Sprintf("INSERT INTO %[1]s SELECT * FROM saved_%[1]s", table)))
	}
	compacted := Number(t, database, "SELECT compacted FROM bulkhead_meta")
	back = append(back, sqlstore.Exec("UPDATE bulkhead_meta SET compacted = $1", compacted))
	return func() {
		Must(t, database.Write(t.Context(), sqlstore.Transaction{
			Decide: func() ([]sqlstore.Statement, error) { return back, nil },
		}))
	}
}

// Whichever call comes first meets the rewind.
func rewindWhileRunning(t *testing.T, database sqlstore.Database) {
	h := openHost(t, database, Env(t))
	kept := Create(t, h, "kept")
	rewind := save(t, database)
	for i, call := range []func() int64{
		func() int64 { return revisionOf(t, h) },
		func() int64 { return Create(t, h, "new") },
		func() int64 {
			_, revision, err := h.Get(t.Context(), "kept")
			Must(t, err)
			return revision
		},
	} {
		shown := Create(t, h, "lost")
		watcher := Follow(t, h, shown)
		rewind()
		if got := call(); got < shown+1e9 {
			t.Fatalf("call %d gave revision %d after a rewind from %d", i, got, shown)
		}
		WantTold(t, watcher)
		WantRecovered(t, h, shown)
		h.wantRewinds(t, i+1)
	}
	if got := Get(t, h, "kept"); got.Revision != kept {
		t.Errorf("an item from before the rewinds is %+v, want revision %d", got, kept)
	}
}

func rewindWhileStopped(t *testing.T, database sqlstore.Database) {
	env := Env(t)
	first, rewind := openHost(t, database, env), save(t, database)
	shown := Create(t, first, "lost")
	first.Close()
	rewind()
	second := openHost(t, database, env)
	WantRecovered(t, second, shown)
	second.wantRewinds(t, 1)
	second.Close()
	third := openHost(t, database, env)
	Create(t, third, "k")
	third.wantRewinds(t, 0)
}

// A host that saw nothing of the lost history gives its revisions to other values, and compacts.
func rewindWrittenPast(t *testing.T, database sqlstore.Database) {
	const count = 300
	rewind := save(t, database)
	for _, compact := range []bool{false, true} {
		env := Env(t)
		first := openHost(t, database, env)
		var stale []int64
		for i := range count {
			stale = append(stale, Create(t, first, fmt.Sprint(i)))
		}
		shown := Create(t, first, "lost")
		first.Close()
		rewind()
		unaware := open(t, database)
		for i := range count + 2 {
			write := storage.Write{Key: fmt.Sprint(i), Value: []byte("other"), TTL: time.Hour}
			_, err := unaware.Commit(t.Context(), write)
			Must(t, err)
		}
		if compact {
			Must(t, unaware.Compact(t.Context(), revisionOf(t, unaware)))
		}
		unaware.Close()

		second := openHost(t, database, env)
		for i, revision := range stale {
			outcome, err := second.Commit(t.Context(), storage.Write{Key: fmt.Sprint(i), IfRevision: revision})
			if err != nil || outcome.Committed || string(outcome.Current.Value) != "other" {
				t.Fatalf("an update of key %d at its lost revision %d: %+v, %v", i, revision, outcome, err)
			}
		}
		if left, err := second.TimeToLive(t.Context(), "0"); err != nil || left < time.Minute {
			t.Errorf("an item that got a new revision has %s to live (%v)", left, err)
		}
		WantRecovered(t, second, shown)
		second.wantRewinds(t, 1)
		second.Close()
		rewind()
	}
}

func rewindMetTwice(t *testing.T, database sqlstore.Database) {
	hosts := []host{openHost(t, database, Env(t)), openHost(t, database, Env(t)), openHost(t, database, Env(t))}
	rewind := save(t, database)
	shown := Create(t, hosts[0], "lost")
	for _, h := range hosts {
		revisionOf(t, h)
	}
	rewind()
	var group sync.WaitGroup
	var revisions [3]int64
	for i, h := range hosts[:2] {
		group.Go(func() { revisions[i] = revisionOf(t, h) })
	}
	group.Wait()
	if revisions[2] = revisionOf(t, hosts[2]); revisions[0] != revisions[2] || revisions[1] != revisions[2] {
		t.Errorf("the hosts jumped more than once: %d", revisions)
	}
	for _, h := range hosts {
		WantRecovered(t, h, shown)
		h.wantRewinds(t, 1)
	}
}

// The host that meets the second rewind knows nothing of the jump that answered the first.
func rewindRepeated(t *testing.T, database sqlstore.Database) {
	early, late, rewind := open(t, database), open(t, database), save(t, database)
	Create(t, early, "lost")
	revisionOf(t, late)
	rewind()
	shown := Create(t, early, "lost")
	early.Close()
	rewind()
	if got := revisionOf(t, late); got <= shown {
		t.Errorf("the revision is %d, and %d has been shown", got, shown)
	}
}

// slowClock is a database whose time is an hour behind.
type slowClock struct{ sqlstore.Database }

func (s slowClock) Dialect() sqlstore.Dialect {
	dialect := s.Database.Dialect()
	dialect.Now += " - 3600000"
	return dialect
}

func rewindOfTheClock(t *testing.T, database sqlstore.Database) {
	env := Env(t)
	first, rewind := openHost(t, database, env), save(t, database)
	stale := Create(t, first, "k")
	shown := Create(t, first, "lost")
	first.Close()
	rewind()
	unaware := open(t, slowClock{database})
	Create(t, unaware, "k")
	Create(t, unaware, "more")
	second := openHost(t, slowClock{database}, env)
	WantRecovered(t, second, shown)
	if Get(t, second, "k").Revision == stale {
		t.Error("an item has the revision of a lost one")
	}
}

// The old process goes on after the new one has been checked.
func rewindDuringReload(t *testing.T, database sqlstore.Database) {
	env := Env(t)
	old, successor, rewind := openHost(t, database, env), openHost(t, database, env), save(t, database)
	revisionOf(t, successor)
	shown := Create(t, old, "lost")
	old.Close()
	rewind()
	WantRecovered(t, successor, shown)
}

// Hosts write, delete, compact, raise and restart in any order, and one of them has a slow clock.
func noFalseAlarm(t *testing.T, database sqlstore.Database) {
	random := rand.New(rand.NewPCG(1, 2))
	envs := []plugin.Env{Env(t), Env(t), Env(t)}
	databases := []sqlstore.Database{database, database, slowClock{database}}
	var hosts []host
	for i, env := range envs {
		hosts = append(hosts, openHost(t, databases[i], env))
	}
	for range 400 {
		i := random.IntN(len(hosts))
		h := hosts[i]
		switch step := random.IntN(12); step {
		case 0, 1:
			Must(t, h.Compact(t.Context(), max(revisionOf(t, h)-int64(step), 1)))
		case 2:
			Must(t, h.RaiseRevision(t.Context(), revisionOf(t, h)+5))
		case 3:
			h.Close()
			hosts[i] = openHost(t, databases[i], envs[i])
		default:
			item := Get(t, h, fmt.Sprint(random.IntN(3)))
			write := storage.Write{Key: item.Key, IfRevision: item.Revision, Delete: item.Revision > 0 && step > 7}
			_, err := h.Commit(t.Context(), write)
			Must(t, err)
		}
		h.wantRewinds(t, 0)
	}
	if revision := revisionOf(t, hosts[0]); revision > 1e6 {
		t.Errorf("the revision has jumped to %d", revision)
	}
}

// A copy of the tables may have become another cluster, and other tables have another ID.
func anotherStore(t *testing.T, database sqlstore.Database) {
	env, rewind := Env(t), save(t, database)
	found := func(store storage.Store, cluster string) {
		write := storage.Write{Key: continuity.ClusterKey(""), Value: fmt.Appendf(nil, `{"id":%q}`, cluster)}
		_, err := store.Commit(t.Context(), write)
		Must(t, err)
	}
	first := openHost(t, database, env)
	found(first, "ours")
	Create(t, first, "k")
	rewind()
	found(open(t, database), "theirs")
	_, err := first.Revision(t.Context())
	wantError(t, err, "another store")

	second := openHost(t, database, env)
	if revision := revisionOf(t, second); revision != 2 {
		t.Errorf("another cluster's store was raised to revision %d", revision)
	}
	Execute(t, database, `UPDATE bulkhead_meta SET store_id = 'other'`)
	rewind()
	_, err = second.Commit(t.Context(), storage.Write{Key: "k"})
	wantError(t, err, "another store")
	if revision := revisionOf(t, openHost(t, database, env)); revision != 1 {
		t.Errorf("an empty store was raised to revision %d", revision)
	}
}
