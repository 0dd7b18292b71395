package sqlstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// A group is the writes that share a transaction, and so one sync of the disk.
	groupWrites, groupBytes = 128, 2 << 20

	// A key has one row. Asking for the newest keeps PostgreSQL from visiting that row's old versions.
	ofKeySQL   = ` ORDER BY k.revision DESC LIMIT 1`
	currentSQL = `SELECT k.revision, k.deleted, ` + valueSQL + ` FROM bulkhead_keys k WHERE k.key = $1` + ofKeySQL
	appendSQL  = `INSERT INTO bulkhead_log (revision, key, previous, deleted, value, stamp)
		VALUES ($1, $2, $3, $4, $5, $6)`
	appendLongSQL = `INSERT INTO bulkhead_log (revision, key, previous, deleted, value, stamp, long_key)
		VALUES ($1, $2, $3, $4, $5, $6, $7)`
	appendUnstampedSQL = `INSERT INTO bulkhead_log (revision, key, previous, deleted, value)
		VALUES ($1, $2, $3, $4, $5)`
	addKeySQL = `INSERT INTO bulkhead_keys (key, revision, deleted, expires) VALUES ($1, $2, $3, $4)`
	pointSQL  = `UPDATE bulkhead_keys SET revision = $2, deleted = $3, expires = $4 WHERE key = $1 AND revision = $5`
)

// logRow adds a change to the log. Only schema 1 has a stamp of 0.
func logRow(at point, key string, previous, deleted int64, value []byte) Statement {
	switch {
	case at.stamp == 0:
		return Exec(appendUnstampedSQL, at.revision, blob(key), previous, deleted, blob(value))
	case isLong(key):
		return Exec(appendLongSQL, at.revision, indexed(key), previous, deleted, blob(value), at.stamp, blob(key))
	}
	return Exec(appendSQL, at.revision, blob(key), previous, deleted, blob(value), at.stamp)
}

// item is a key's current item, and the revision in its row of bulkhead_keys, which a deleted key has too.
type item struct {
	storage.Item
	row int64
}

func (i *item) read(key string) Statement {
	i.Key = key
	statement := Exec(currentSQL, indexed(key))
	statement.Scan = func(rows Rows) error {
		if !rows.Next() {
			return nil
		}
		var deleted int64
		var value []byte
		err := rows.Scan(&i.row, &deleted, &value)
		if deleted == 0 {
			i.Revision, i.Value = i.row, value
		}
		return err
	}
	return statement
}

// pending is a write that waits for its group. The result is set before done is closed.
type pending struct {
	write   storage.Write
	outcome storage.Outcome
	err     error
	done    chan struct{}
}

// Commit implements storage.Store.
func (s *Store) Commit(ctx context.Context, write storage.Write) (outcome storage.Outcome, err error) {
	if len(write.Value) > storage.MaxValueBytes {
		return outcome, fmt.Errorf("%w: the limit is %d bytes", storage.ErrTooLarge, storage.MaxValueBytes)
	}
	if err := s.database.Admit(write); err != nil {
		return outcome, err
	}
	s.accept()
	err = s.retrying(ctx, func() error {
		outcome, err = s.submit(ctx, write)
		return err
	})
	if err == nil {
		s.touched(write.Key, outcome.Revision)
	}
	return outcome, err
}

func (s *Store) submit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	if ctx.Err() != nil {
		return storage.Outcome{}, ctx.Err()
	}
	p := &pending{write: write, done: make(chan struct{})}
	select {
	case s.writes <- p:
	case <-ctx.Done():
		return storage.Outcome{}, ctx.Err()
	case <-s.running.Done():
		return storage.Outcome{}, context.Cause(s.running)
	}
	select {
	case <-p.done:
		return p.outcome, p.err
	case <-ctx.Done():
		return storage.Outcome{}, fmt.Errorf("%w: the call ended while it was being committed",
			storage.ErrOutcomeUnknown)
	}
}

// commitWrites never waits for a group to fill: a group is whatever came during the last commit.
// Its writes apply in order, each as if alone, and none is answered before all are durable. With a
// transaction for each, the store would take no more writes a second than the disk takes syncs.
func (s *Store) commitWrites() {
	for {
		select {
		case <-s.running.Done():
			return
		case first := <-s.writes:
			s.settle(s.gather(first))
		}
	}
}

// settle commits a group and answers its writes. On a full disk the more urgent ones get another try
// alone, so that puts which did not fit can't stand in the way of making room.
func (s *Store) settle(group []*pending) {
	err := s.commitGroup(s.running, group)
	// An ordinary put that came between would have the reserve made again.
	for tries := 0; errors.Is(err, ErrRoomMade) && tries < 2; tries++ {
		err = s.commitGroup(s.running, group)
	}
	least := leastUrgency(group)
	var urgent []*pending
	for _, p := range group {
		if errors.Is(err, storage.ErrFull) && p.urgency() > least {
			urgent = append(urgent, p)
			continue
		}
		if err != nil {
			p.outcome, p.err = storage.Outcome{}, err
		} else if p.write.TTL > 0 {
			s.wakeExpiry.raise()
		}
		close(p.done)
	}
	if len(urgent) > 0 {
		s.settle(urgent)
	}
}

func leastUrgency(group []*pending) Urgency {
	least := MakesRoom
	for _, p := range group {
		least = min(least, p.urgency())
	}
	return least
}

func (p *pending) urgency() Urgency {
	switch {
	case p.write.Delete:
		return MakesRoom
	case p.write.UseReserve:
		return UsesReserve
	}
	return Ordinary
}

func (s *Store) gather(first *pending) []*pending {
	group, size := []*pending{first}, len(first.write.Key)+len(first.write.Value)
	for len(group) < groupWrites && size < groupBytes {
		select {
		case p := <-s.writes:
			group, size = append(group, p), size+len(p.write.Key)+len(p.write.Value)
		default:
			return group
		}
	}
	return group
}

func (s *Store) commitGroup(ctx context.Context, group []*pending) error {
	c := change{items: map[string]*item{}}
	var reads []Statement
	for _, p := range group {
		for _, key := range []string{p.write.Key, p.write.Guard.Key} {
			if key != "" && c.items[key] == nil {
				c.items[key] = &item{}
				reads = append(reads, c.items[key].read(key))
			}
		}
	}
	var before view
	err := s.transact(ctx, plan{true, leastUrgency(group), reads, func(found *state) ([]Statement, error) {
		before, c.point, c.now = found.head(), point{found.revision(), found.nextStamp()}, found.now
		for _, p := range group {
			if found.version == 1 && isLong(p.write.Key) {
				p.outcome, p.err = storage.Outcome{}, errLongKeyInSchema1
			} else {
				p.outcome, p.err = c.apply(p.write), nil
			}
		}
		return c.writes, nil
	}})
	if err == nil && len(c.events) > 0 && !s.witness.advance(before, view{c.point, before.instance}) {
		err = fmt.Errorf("%w: another server took over during the commit", storage.ErrOutcomeUnknown)
	}
	// The database has the last word on a failed commit, and on what other hosts wrote before this one.
	if err != nil || !s.tail.extend(c.events) {
		s.Wake()
	}
	return err
}

// change is a group's effect so far. Each write sees those before it.
type change struct {
	point
	now    int64
	items  map[string]*item
	events []storage.Event
	writes []Statement
}

func (c *change) apply(write storage.Write) storage.Outcome {
	current := c.items[write.Key]
	guardFailed := write.Guard.Key != "" && c.items[write.Guard.Key].Revision != write.Guard.Revision
	if guardFailed || current.Revision != write.IfRevision {
		return storage.Outcome{Revision: c.revision, Current: current.Item, GuardFailed: guardFailed}
	}
	c.revision++
	event := storage.Event{
		Key: write.Key, Revision: c.revision, Deleted: write.Delete, Previous: current.Value,
		PreviousRevision: current.Revision,
	}
	var deleted, expires int64
	if write.Delete {
		deleted, current.Item = 1, storage.Item{Key: write.Key}
	} else {
		event.Value, current.Value, current.Revision = write.Value, write.Value, c.revision
		if write.TTL > 0 {
			expires = expiresAt(c.now, write.TTL)
		}
	}
	key := indexed(write.Key)
	pointer := Exec(pointSQL, key, c.revision, deleted, expires, current.row)
	if current.row == 0 {
		pointer = Exec(addKeySQL, key, c.revision, deleted, expires)
	}
	current.row = c.revision
	c.events = append(c.events, event)
	c.writes = append(c.writes, logRow(c.point, write.Key, event.PreviousRevision, deleted, event.Value), pointer)
	return storage.Outcome{Committed: true, Revision: c.revision}
}
