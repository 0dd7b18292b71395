// Package sqltest holds the tests that both SQL backends must pass, beyond the storage contract.
package sqltest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Must fails the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Create writes a new key, and returns its revision.
func Create(t *testing.T, store storage.Store, key string) int64 {
	t.Helper()
	outcome, err := store.Commit(t.Context(), storage.Write{Key: key, Value: []byte(key)})
	if err != nil || !outcome.Committed {
		t.Fatalf("creating %q: %+v, %v", key, outcome, err)
	}
	return outcome.Revision
}

// Number returns the result of a query for one integer.
func Number(t *testing.T, database sqlstore.Database, sql string) (number int64) {
	t.Helper()
	Must(t, database.Read(t.Context(), sqlstore.Exec(sql).Into(&number)))
	return number
}

// Execute runs one statement as a writer.
func Execute(t *testing.T, database sqlstore.Database, sql string) {
	t.Helper()
	Must(t, database.Write(t.Context(), sqlstore.Transaction{Decide: func() ([]sqlstore.Statement, error) {
		return []sqlstore.Statement{sqlstore.Exec(sql)}, nil
	}}))
}

const (
	writers, writesEach, valueBytes = 16, 24, 4 << 10
	// RoundBytes is how much one round of LevelsOff writes.
	RoundBytes = writers * writesEach * valueBytes
	// Rounds is how many there are.
	Rounds = 24
)

// LevelsOff runs rounds of updates, creations and deletions, each beside the compaction of the
// rounds before it. Readers never pause meanwhile, and one is stuck in the middle of a range. It
// checks the row counts, and calls measure after each round.
func LevelsOff(t *testing.T, store storage.Store, database sqlstore.Database, measure func(round int)) {
	first := Create(t, store, "first")
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	var reads atomic.Int64
	for _, yield := range []func(storage.Page) error{
		func(storage.Page) error { reads.Add(1); return nil },
		func(storage.Page) error { reads.Add(1); return nil },
		func(storage.Page) error { <-ctx.Done(); return nil },
	} {
		readers.Go(func() {
			for ctx.Err() == nil {
				err := store.Range(ctx, storage.RangeRequest{}, yield)
				if err != nil && ctx.Err() == nil && !errors.Is(err, storage.ErrCompacted) {
					t.Errorf("reading: %v", err)
					return
				}
			}
		})
	}
	unread, err := store.Watch(ctx, storage.WatchRequest{After: first})
	Must(t, err)
	defer unread.Close()

	for round := range Rounds {
		before, err := store.Revision(ctx)
		Must(t, err)
		failures := make([]error, writers+1)
		var group sync.WaitGroup
		group.Go(func() { failures[writers] = store.Compact(ctx, before) })
		for writer := range writers {
			group.Go(func() { failures[writer] = churn(ctx, store, writer, round) })
		}
		group.Wait()
		Must(t, errors.Join(failures...))

		// What is left: the live values when the round began, the deletion at the compacted revision,
		// and the round's own changes.
		live := int64(1 + (writers+1)*min(round, 1))
		got, want := Number(t, database, `SELECT count(*) FROM bulkhead_log`), live+writers*(writesEach+2)
		if got != want {
			t.Fatalf("after round %d the log has %d rows, want %d", round, got, want)
		}
		if got, want := Number(t, database, `SELECT count(*) FROM bulkhead_keys`), int64(1+2*writers); got != want {
			t.Fatalf("after round %d there are %d rows of keys, want %d", round, got, want)
		}
		measure(round)
	}
	if reads.Load() < Rounds {
		t.Fatalf("only %d reads ran beside the writes", reads.Load())
	}
}

// churn updates one key again and again, and creates and deletes one that is never used again.
func churn(ctx context.Context, store storage.Store, writer, round int) error {
	commit := func(write storage.Write) (int64, error) {
		outcome, err := store.Commit(ctx, write)
		if err == nil && !outcome.Committed {
			err = fmt.Errorf("the write of %q was refused", write.Key)
		}
		return outcome.Revision, err
	}
	noise := rand.NewChaCha8([32]byte{byte(writer), byte(round)}) // PostgreSQL would compress anything else.
	item, _, err := store.Get(ctx, fmt.Sprint("steady/", writer))
	for i := 0; i < writesEach && err == nil; i++ {
		value := make([]byte, valueBytes)
		_, _ = noise.Read(value) // never fails
		item.Revision, err = commit(storage.Write{Key: item.Key, IfRevision: item.Revision, Value: value})
	}
	passing := storage.Write{Key: fmt.Sprint("passing/", round, "/", writer)}
	if err == nil {
		passing.IfRevision, err = commit(passing)
	}
	passing.Delete = true
	if err == nil {
		_, err = commit(passing)
	}
	return err
}
