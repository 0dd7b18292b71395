package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

const (
	// pageBytes bounds a page and a batch, and itemOverhead the number of tiny items in one.
	pageBytes    = 1 << 20
	itemOverhead = 256

	// timeout is how long a call waits for a database that can't be reached.
	timeout                   = 20 * time.Second
	firstBackoff, lastBackoff = 5 * time.Millisecond, 500 * time.Millisecond
)

// Store is a storage.Store. It relies on storage.Serve to refuse invalid requests.
type Store struct {
	database         Database
	dialect          Dialect
	logger           hclog.Logger
	stateSQL, getSQL string
	id, clusterKey   string
	tail             tail
	witness          witness
	inquiry          inquiry
	older            olderPlugins
	setback          setback
	// version is that of the schema when it was last read.
	version atomic.Int64
	// clusterRevision is that of the item under clusterKey, when a caller last saw it.
	clusterRevision atomic.Int64

	// writes is unbuffered, so a write that has not been taken can still be withdrawn.
	writes                 chan *pending
	wakeFollow, wakeExpiry signal

	// running ends at Close, or with the reason why the database can no longer be served.
	running context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	// accepted is closed by the first commit or watch.
	accepted  chan struct{}
	accepting sync.Once
}

// Open serves a database in which Schema has been run, and writes nothing. Close the store before the
// database. It looks for other hosts' writes at every poll, and whenever it is woken.
func Open(ctx context.Context, database Database, poll time.Duration, env plugin.Env) (*Store, error) {
	dialect := database.Dialect()
	s := &Store{
		database: database, dialect: dialect, logger: env.Logger, clusterKey: continuity.ClusterKey(env.StoragePrefix),
		stateSQL: stateColumns(dialect) + stateFromSQL, getSQL: stateColumns(dialect) + getColumnsSQL + stateFromSQL,
		writes: make(chan *pending), wakeFollow: make(signal, 1), wakeExpiry: make(signal, 1),
		inquiry: inquiry{turn: make(chan struct{}, 1)}, accepted: make(chan struct{}),
	}
	// The version is read alone, since it is the one column that every schema has.
	var found state
	if err := s.database.Read(ctx, Exec(`SELECT schema_version FROM bulkhead_meta`).Into(&found.version)); err != nil {
		return nil, err
	}
	if err := checkVersion(found.version); err != nil {
		return nil, err
	}
	if err := s.database.Read(ctx, s.readState(&found)); err != nil {
		return nil, err
	}
	s.id, s.witness.view, s.witness.memory = found.id, found.head(), continuity.New(env)
	s.witness.asked.Add(1)
	s.version.Store(found.version)
	s.tail.start, s.tail.compacted, s.tail.changed = found.revision(), found.compacted, make(chan struct{})
	s.running, s.end = context.WithCancelCause(context.Background())
	s.workers.Go(s.commitWrites)
	s.workers.Go(func() { s.repeat("following the database", s.wakeFollow, s.follower(poll)) })
	s.workers.Go(func() { s.repeat("expiring keys", s.wakeExpiry, s.expire) })
	return s, nil
}

// accept begins the background work. A host only reads a store until it knows that it is the right one.
// In a reload, the old process has gone on serving until now.
func (s *Store) accept() {
	s.accepting.Do(func() {
		s.witness.asked.Add(1)
		close(s.accepted)
	})
}

// touched has the memory filed anew when the cluster's identity may have been made or changed.
func (s *Store) touched(key string, revision int64) {
	if key == s.clusterKey && s.clusterRevision.Swap(revision) != revision {
		s.witness.asked.Add(1)
	}
}

// ID is the name that the store was given when its tables were made.
func (s *Store) ID() string { return s.id }

// Wake says that another host may have written.
func (s *Store) Wake() { s.wakeFollow.raise() }

// Close ends all watches and background work.
func (s *Store) Close() {
	s.end(fmt.Errorf("%w: the plugin is stopping", storage.ErrUnavailable))
	s.workers.Wait()
	s.witness.memory.Close()
}

// Usage implements storage.Space.
func (s *Store) Usage(ctx context.Context) (storage.Usage, error) { return s.database.Usage(ctx) }

// Shrink implements storage.Space.
func (s *Store) Shrink(ctx context.Context) error { return s.database.Shrink(ctx) }

type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// repeat runs pass whenever it is woken, and after the pause that it last asked for.
func (s *Store) repeat(what string, wake signal, pass func(context.Context) (time.Duration, error)) {
	select {
	case <-s.accepted:
	case <-s.running.Done():
		return
	}
	failing := false
	for {
		ctx, cancel := context.WithTimeout(s.running, transactionLimit)
		pause, err := pass(ctx)
		cancel()
		if errors.Is(err, errAgain) {
			pause, err = firstBackoff, nil
		}
		if err != nil {
			pause = lastBackoff
			if !failing && s.running.Err() == nil {
				s.logger.Warn(what+" failed; trying again", "error", err)
			}
		}
		failing = err != nil
		select {
		case <-s.running.Done():
			return
		case <-wake:
		case <-time.After(pause):
		}
	}
}

// retrying repeats a call that had no effect for want of a database, as during its restart.
func (s *Store) retrying(ctx context.Context, call func() error) error {
	began := time.Now()
	backoff := retry.Backoff{First: firstBackoff, Max: lastBackoff}
	for {
		if s.running.Err() != nil {
			return context.Cause(s.running)
		}
		err := call()
		if err != nil && !errors.Is(err, storage.ErrOutcomeUnknown) {
			if ended := cmp.Or(ctx.Err(), context.Cause(s.running)); ended != nil {
				return ended
			}
		}
		if !errors.Is(err, storage.ErrUnavailable) || time.Since(began) > timeout {
			return err
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// read is observe, with retries. The statements may be scanned more than once.
func (s *Store) read(ctx context.Context, statements ...Statement) (found *state, err error) {
	err = s.retrying(ctx, func() error {
		found, err = s.observe(ctx, statements...)
		return err
	})
	return found, err
}
