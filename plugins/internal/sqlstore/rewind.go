package sqlstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

const (
	// A jump of the revision is a row of the log with an empty key. One that answers a rewind is not marked
	// as deleted, so it stays, and tells every other host.
	rewoundSQL = `SELECT revision FROM bulkhead_log WHERE key <= $1 AND deleted = 0
		ORDER BY key DESC, revision DESC LIMIT 1`

	reusedSQL = `SELECT l.revision, l.key, l.stamp, length(l.value), (SELECT count(*) FROM bulkhead_keys k
		WHERE k.key = l.key AND k.revision = l.revision AND k.deleted = 0)
		FROM bulkhead_log l WHERE l.revision <= $1 ORDER BY l.revision DESC LIMIT $2`
	copyRowSQL = `INSERT INTO bulkhead_log (revision, key, previous, deleted, value, stamp, long_key)
		SELECT CAST($1 AS BIGINT), key, revision, 0, value, CAST($2 AS BIGINT), long_key
		FROM bulkhead_log WHERE revision = $3`
	repointSQL = `UPDATE bulkhead_keys SET revision = $1 WHERE key = $2 AND revision = $3`
)

// inquiry is what reconcile keeps between its calls. It belongs to whoever holds turn.
type inquiry struct {
	turn chan struct{}
	// cluster is the identity in the store when it was last found whole, if it had one.
	cluster string
	// unchecked holds what was recalled of other processes.
	unchecked []point
	// reported is the revision of the last rewind that was logged and counted.
	reported int64
}

// closeLook is a state with what only reconcile needs.
type closeLook struct {
	state
	// rewound is the revision of the last jump that answered a rewind.
	rewound int64
	cluster item
}

func (s *Store) closeReads(into *closeLook) []Statement {
	return []Statement{into.cluster.read(s.clusterKey), Exec(rewoundSQL, blob("")).Into(&into.rewound)}
}

// answered reports whether some host has met a rewind since the known point.
func (l *closeLook) answered() bool { return l.known.revision > 0 && l.rewound > l.known.revision }

func (s *Store) lookClosely(ctx context.Context, known view) (*closeLook, error) {
	found := &closeLook{state: state{known: known}}
	// Each statement may see a later moment. A state that has another host's jump looks continuous, so the
	// jump is looked for after it.
	reads := slices.Insert(s.closeReads(found), 1, s.readState(&found.state))
	if err := s.database.Read(ctx, reads...); err != nil {
		return nil, err
	}
	return found, s.identify(&found.state)
}

// reconcile returns once the database either has all the points that have been shown, or has a revision far
// beyond them, and no history before that. Each of its steps may be repeated, by any host.
func (s *Store) reconcile(ctx context.Context) error {
	select {
	case s.inquiry.turn <- struct{}{}:
		defer func() { <-s.inquiry.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	asked := s.witness.asked.Load()
	if s.witness.owesRecall() {
		if err := s.checkOtherProcesses(ctx); err != nil {
			return err
		}
	}
	found, err := s.mend(ctx, s.witness.current())
	if err != nil {
		return err
	}
	if !s.witness.advance(found.known, found.head()) {
		return errAgain
	}
	s.witness.note(found.head().point) // The memory may be new, or hold only the height of a jump.
	s.witness.recalled.Store(asked)
	s.tail.compact(found.compacted)
	s.Wake()
	return nil
}

// checkOtherProcesses recalls by the cluster too, since a copy of the tables may have become another cluster.
func (s *Store) checkOtherProcesses(ctx context.Context) error {
	found, err := s.lookClosely(ctx, s.witness.current())
	if err != nil {
		return err
	}
	if s.inquiry.cluster == "" || found.continues() {
		s.inquiry.cluster = continuity.ClusterOf(found.cluster.Value)
	}
	// Other calls may overwrite the memory, so a point is kept here until it has been checked.
	recalled := s.witness.recall(s.id + "/" + s.inquiry.cluster)
	s.inquiry.unchecked = slices.Compact(append(s.inquiry.unchecked, recalled))
	for _, shown := range s.inquiry.unchecked {
		if _, err := s.mend(ctx, view{point: shown}); err != nil {
			return err
		}
	}
	s.inquiry.unchecked = nil
	return nil
}

// mend deals with a rewind past one point, if there has been one, and returns the state after that.
func (s *Store) mend(ctx context.Context, shown view) (*closeLook, error) {
	first, err := s.lookClosely(ctx, shown)
	if err != nil || first.continues() && !first.answered() {
		return first, err
	}
	if cluster := continuity.ClusterOf(first.cluster.Value); s.inquiry.cluster != "" && cluster != s.inquiry.cluster {
		return nil, s.replaced(fmt.Sprintf("its cluster is %q, and was %q", cluster, s.inquiry.cluster))
	}
	s.database.Reconnect() // Other connections may still lead to the history that was left behind.
	evidence, since := "another host has found a rewind", shown.stamp
	if !first.answered() {
		evidence = fmt.Sprintf("the database lacks revision %d, or has another by that number", shown.revision)
		if first.now < shown.stamp/int64(time.Millisecond) {
			since = anyStamp // The clock has gone back too, so no stamp tells which rows are new.
		}
		if err := s.jump(ctx, shown); err != nil {
			return nil, fmt.Errorf("%w (the database has gone back in time, and its revision must be raised)", err)
		}
	}
	// In schema 1 nothing tells which rows are new.
	for from := shown.revision; from > 0 && shown.stamp != anyStamp && s.version.Load() > 1; {
		if from, err = s.renew(ctx, from, since); err != nil {
			return nil, err
		}
	}
	found, err := s.lookClosely(ctx, shown)
	if err != nil {
		return nil, err
	}
	if !found.answered() {
		return nil, errAgain
	}
	s.tail.compact(found.compacted)
	if found.rewound != s.inquiry.reported {
		s.inquiry.reported = found.rewound
		s.witness.memory.Rewound(first.revision(), found.rewound, evidence)
	}
	return found, nil
}

// jump raises the revision and compacts, unless another host has been quicker.
func (s *Store) jump(ctx context.Context, shown view) error {
	found := &closeLook{state: state{known: shown}}
	decide := func(*state) ([]Statement, error) {
		if found.answered() || found.continues() {
			return nil, nil
		}
		revision := continuity.Ahead(max(shown.revision, found.revision()), time.Now())
		return []Statement{
			logRow(point{revision, found.nextStamp()}, "", 0, 0, nil),
			Exec(markSQL, revision),
		}, nil
	}
	return repeatable(s.write(ctx, &found.state, s.identify, plan{true, MakesRoom, s.closeReads(found), decide}))
}

// renew gives new revisions to some of the items that reuse one. A host that had not seen the lost revisions may
// have handed them out again, and an update that names one would then overwrite a value that it never read.
// It goes down from a revision to the first row whose stamp is not after since, and returns where to go on, or 0.
func (s *Store) renew(ctx context.Context, from, since int64) (next int64, err error) {
	type reused struct {
		key      []byte
		revision int64
	}
	var items []reused
	statement := Exec(reusedSQL, from, int64(groupWrites))
	statement.Scan = func(rows Rows) error {
		for size := int64(0); size < groupBytes && rows.Next(); {
			var row reused
			var stamp, length, live int64
			if err := rows.Scan(&row.revision, &row.key, &stamp, &length, &live); err != nil || stamp <= since {
				next = 0
				return err
			}
			if next = row.revision - 1; live > 0 {
				items, size = append(items, row), size+length
			}
		}
		return nil
	}
	decide := func(found *state) (writes []Statement, _ error) {
		revision, stamp := found.revision(), found.nextStamp()
		for _, item := range items {
			revision++
			writes = append(writes, Exec(copyRowSQL, revision, stamp, item.revision),
				Exec(repointSQL, revision, item.key, item.revision))
		}
		return writes, nil
	}
	err = s.write(ctx, &state{}, s.identify, plan{true, MakesRoom, []Statement{statement}, decide})
	return next, repeatable(err)
}
