package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// transactionLimit frees the writer from a database that has stopped answering.
	transactionLimit = 30 * time.Second

	newestSQL = ` ORDER BY revision DESC LIMIT 1), 0)`
	// Schema 1 has no column of stamps. There the name falls through to the outer query's, which is 0.
	stateFromSQL = ` FROM bulkhead_meta m, (SELECT CAST(0 AS BIGINT) AS stamp) unstamped WHERE m.id = 1`
)

// stateColumns takes the known revision as $1.
func stateColumns(d Dialect) string {
	return `SELECT m.schema_version, m.store_id, m.revision, m.compacted, ` + d.Now + `, ` + d.Instance + `,
		coalesce((SELECT revision FROM bulkhead_log` + newestSQL + `,
		coalesce((SELECT stamp FROM bulkhead_log` + newestSQL + `,
		coalesce((SELECT stamp FROM bulkhead_log WHERE revision <= $1` + newestSQL
}

// state is the database at one moment, as seen from what was known of it before.
type state struct {
	known view
	// stampAtKnown is that of the newest row that is not after the known revision.
	stampAtKnown int64

	version int64
	id      string
	// upgradedAt is the revision that schema 1 reached, and logged the newest in the log.
	upgradedAt, logged int64
	stamp, instance    int64
	compacted, now     int64
}

func (f *state) destinations() []any {
	return []any{
		&f.version, &f.id, &f.upgradedAt, &f.compacted, &f.now, &f.instance, &f.logged, &f.stamp, &f.stampAtKnown,
	}
}

func (f *state) revision() int64 { return max(f.upgradedAt, f.logged) }

func (f *state) head() view { return view{point{f.revision(), f.stamp}, f.instance} }

// nextStamp is for the rows of the next transaction. It is the time in nanoseconds, but rises even if the
// clock falls, and has a random part so that two histories differ even then.
func (f *state) nextStamp() int64 {
	if f.version == 1 {
		return 0
	}
	return max(f.now*int64(time.Millisecond), f.stamp) + 1 + rand.Int64N(1<<16)
}

func (s *Store) readState(into *state) Statement {
	return Exec(s.stateSQL, into.known.revision).Into(into.destinations()...)
}

// identify fails unless the tables are those that this process began with.
func (s *Store) identify(found *state) error {
	s.version.Store(found.version)
	err := checkVersion(found.version)
	if errors.Is(err, errNewerSchema) {
		s.end(err)
	}
	if err == nil && found.id != s.id {
		return s.replaced(fmt.Sprintf("its ID is %q, and was %q", found.id, s.id))
	}
	return err
}

// verify lets what was read before found be shown, or fails.
func (s *Store) verify(found *state) error {
	if err := s.identify(found); err != nil {
		return err
	}
	// Past a compaction the point's row may be gone, and a rewind that another host met has to be looked for.
	if found.compacted > found.known.revision || !found.continues() {
		return errDoubt
	}
	if !s.witness.advance(found.known, found.head()) {
		return errAgain
	}
	return nil
}

var (
	// errAgain asks for a call that had no effect to be repeated, although nothing has failed.
	errAgain = fmt.Errorf("%w: the database has just changed", storage.ErrUnavailable)
	errDoubt = errors.New("the history needs a closer look")
)

// witnessed makes a call that verifies its state. If that is in doubt, the doubt is resolved for the next try.
func (s *Store) witnessed(ctx context.Context, call func(*state) error) (*state, error) {
	if s.witness.owesRecall() {
		if err := s.reconcile(ctx); err != nil {
			return nil, err
		}
	}
	found := &state{known: s.witness.current()}
	err := call(found)
	if errors.Is(err, errDoubt) {
		if err = s.reconcile(ctx); err == nil {
			err = errAgain
		}
	}
	return found, err
}

// observe runs statements, and returns the state that followed them.
func (s *Store) observe(ctx context.Context, statements ...Statement) (*state, error) {
	return s.witnessed(ctx, func(found *state) error {
		if err := s.database.Read(ctx, append(statements, s.readState(found))...); err != nil {
			return err
		}
		return s.verify(found)
	})
}

// plan is a transaction that runs reads and then what decide returns, with no other writer in between.
type plan struct {
	announce bool
	urgency  Urgency
	reads    []Statement
	decide   func(*state) ([]Statement, error)
}

// transact carries out a plan on the history that has been shown.
func (s *Store) transact(ctx context.Context, p plan) error {
	_, err := s.witnessed(ctx, func(found *state) error { return s.write(ctx, found, s.verify, p) })
	return err
}

// write carries out a plan if check passes. It may upgrade the schema instead, and ask for another try.
func (s *Store) write(ctx context.Context, found *state, check func(*state) error, p plan) error {
	ctx, cancel := context.WithTimeout(ctx, transactionLimit)
	defer cancel()
	asks, ready := s.askToUpgrade()
	upgrading := false
	decide := func() ([]Statement, error) {
		if err := check(found); err != nil {
			return nil, err
		}
		if upgrading = found.version == 1 && ready(found); upgrading {
			return s.dialect.upgrade(), nil
		}
		writes, err := p.decide(found)
		if found.version == 1 && len(writes) > 0 {
			writes = append(writes, Exec(advanceSQL))
		}
		return writes, err
	}
	reads := append(slices.Concat(p.reads, asks), s.readState(found))
	err := s.database.Write(ctx, Transaction{Announce: p.announce, Urgency: p.urgency, Reads: reads, Decide: decide})
	switch {
	case !upgrading:
		return err
	case err != nil:
		s.logger.Warn("cannot upgrade the tables now, so they are written as they are",
			"schemaVersion", SchemaVersion, "nextTry", s.setback.note(time.Now()).String(), "error", err)
	default:
		s.logger.Info("upgraded the tables, which older plugins now refuse", "schemaVersion", SchemaVersion)
	}
	return errAgain
}

// repeatable is for the error of a transaction that does no harm when it is applied twice.
func repeatable(err error) error {
	if errors.Is(err, storage.ErrOutcomeUnknown) {
		return fmt.Errorf("%w: %s", storage.ErrUnavailable, err.Error())
	}
	return err
}
