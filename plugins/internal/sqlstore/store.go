package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// maxValueBytes is etcd's default, so that data can move between backends.
	maxValueBytes = 3 << 19
	// maxKeyBytes fits an entry of a PostgreSQL index.
	maxKeyBytes = 2048
	// pageBytes bounds a page and a batch, and itemOverhead the number of tiny items in one.
	pageBytes    = 1 << 20
	itemOverhead = 256

	// timeout is how long a call waits for a database that can't be reached.
	timeout                   = 20 * time.Second
	firstBackoff, lastBackoff = 5 * time.Millisecond, 500 * time.Millisecond
)

// Store is a storage.Store. It relies on storage.Serve to refuse invalid requests.
type Store struct {
	database Database
	logger   hclog.Logger
	stateSQL string
	id       string
	tail     tail

	// writes is unbuffered, so a write that has not been taken can still be withdrawn.
	writes                 chan *pending
	wakeFollow, wakeExpiry signal

	// running ends at Close, or with the reason why the database can no longer be served.
	running context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
}

// Open serves a database in which Schema has been run. Close the store before the database. It looks
// for other hosts' writes at every poll, and whenever it is woken.
func Open(ctx context.Context, database Database, poll time.Duration, logger hclog.Logger) (*Store, error) {
	s := &Store{
		database: database, logger: logger,
		stateSQL: `SELECT schema_version, store_id, revision, compacted, swept, ` + database.Now() +
			` FROM bulkhead_meta WHERE id = 1`,
		writes: make(chan *pending), wakeFollow: make(signal, 1), wakeExpiry: make(signal, 1),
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
	s.id = found.id
	s.tail.start, s.tail.compacted, s.tail.changed = found.revision, found.compacted, make(chan struct{})
	s.running, s.end = context.WithCancelCause(context.Background())
	s.workers.Go(s.commitWrites)
	s.workers.Go(func() { s.repeat("following the database", s.wakeFollow, s.follower(poll)) })
	s.workers.Go(func() { s.repeat("expiring keys", s.wakeExpiry, s.expire) })
	return s, nil
}

// ID is the name that the store was given when its tables were made.
func (s *Store) ID() string { return s.id }

// Wake says that another host may have written.
func (s *Store) Wake() { s.wakeFollow.raise() }

// Close ends all watches and background work.
func (s *Store) Close() {
	s.end(fmt.Errorf("%w: the plugin is stopping", storage.ErrUnavailable))
	s.workers.Wait()
}

type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// repeat runs pass whenever it is woken, and after the pause that it last asked for.
func (s *Store) repeat(what string, wake signal, pass func(context.Context) (time.Duration, error)) {
	failing := false
	for {
		ctx, cancel := context.WithTimeout(s.running, transactionLimit)
		pause, err := pass(ctx)
		cancel()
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
		if err != nil && ctx.Err() != nil && !errors.Is(err, storage.ErrOutcomeUnknown) {
			return ctx.Err()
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
func (s *Store) read(ctx context.Context, statements ...Statement) (found state, err error) {
	err = s.retrying(ctx, func() error {
		found, err = s.observe(ctx, statements...)
		return err
	})
	return found, err
}
