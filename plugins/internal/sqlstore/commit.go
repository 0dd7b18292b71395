package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// A group is the writes that share a transaction, and so one sync of the disk.
	groupWrites, groupBytes = 128, 2 << 20

	currentSQL = `SELECT k.revision, ` + valueSQL + ` FROM bulkhead_keys k WHERE k.key = $1 AND k.deleted = 0`
	appendSQL  = `INSERT INTO bulkhead_log (revision, key, previous, deleted, value) VALUES ($1, $2, $3, $4, $5)`
	pointSQL   = `INSERT INTO bulkhead_keys (key, revision, deleted, expires) VALUES ($1, $2, $3, $4)
		ON CONFLICT (key) DO UPDATE SET revision = excluded.revision, deleted = excluded.deleted,
		expires = excluded.expires`
	advanceSQL = `UPDATE bulkhead_meta SET revision = $1 WHERE id = 1`
)

// pending is a write that waits for its group. The result is set before done is closed.
type pending struct {
	write   storage.Write
	outcome storage.Outcome
	err     error
	done    chan struct{}
}

// Commit implements storage.Store.
func (s *Store) Commit(ctx context.Context, write storage.Write) (outcome storage.Outcome, err error) {
	switch {
	case len(write.Value) > maxValueBytes:
		return outcome, fmt.Errorf("%w: the limit is %d bytes", storage.ErrTooLarge, maxValueBytes)
	case len(write.Key) > maxKeyBytes:
		return outcome, fmt.Errorf("%w: the key has %d bytes, and the limit is %d; choose a shorter name",
			storage.ErrTooLarge, len(write.Key), maxKeyBytes)
	case !write.Delete:
		if err := s.database.Admit(len(write.Key) + len(write.Value)); err != nil {
			return outcome, err
		}
	}
	err = s.retrying(ctx, func() error {
		outcome, err = s.submit(ctx, write)
		return err
	})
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

// settle commits a group and answers its writes. Deletes get a second try alone, so that puts which
// did not fit can't stand in the way of making room.
func (s *Store) settle(group []*pending) {
	err := s.commitGroup(s.running, group)
	crowded := errors.Is(err, storage.ErrFull) && slices.ContainsFunc(group, func(p *pending) bool {
		return !p.write.Delete
	})
	var deletes []*pending
	for _, p := range group {
		if crowded && p.write.Delete {
			deletes = append(deletes, p)
			continue
		}
		p.err = err
		if err != nil {
			p.outcome = storage.Outcome{}
		} else if p.write.TTL > 0 {
			s.wakeExpiry.raise()
		}
		close(p.done)
	}
	if len(deletes) > 0 {
		s.settle(deletes)
	}
}

func (s *Store) gather(first *pending) []*pending {
	group, size := []*pending{first}, len(first.write.Value)
	for len(group) < groupWrites && size < groupBytes {
		select {
		case p := <-s.writes:
			group, size = append(group, p), size+len(p.write.Value)
		default:
			return group
		}
	}
	return group
}

func (s *Store) commitGroup(ctx context.Context, group []*pending) error {
	c := change{items: map[string]*storage.Item{}}
	var reads []Statement
	for _, p := range group {
		for _, key := range []string{p.write.Key, p.write.Guard.Key} {
			if key != "" && c.items[key] == nil {
				item := &storage.Item{Key: key}
				c.items[key] = item
				reads = append(reads, Exec(currentSQL, blob(key)).Into(&item.Revision, &item.Value))
			}
		}
	}
	err := s.transact(ctx, true, reads, func(found state) ([]Statement, error) {
		c.revision, c.now = found.revision, found.now
		for _, p := range group {
			p.outcome = c.apply(p.write)
		}
		if len(c.events) == 0 {
			return nil, nil
		}
		return append(c.writes, Exec(advanceSQL, c.revision)), nil
	})
	// The database has the last word on a failed commit, and on what other hosts wrote before this one.
	if err != nil || !s.tail.extend(c.events) {
		s.Wake()
	}
	return err
}

// change is a group's effect so far. Each write sees those before it.
type change struct {
	revision, now int64
	items         map[string]*storage.Item
	events        []storage.Event
	writes        []Statement
}

func (c *change) apply(write storage.Write) storage.Outcome {
	item := c.items[write.Key]
	guardFailed := write.Guard.Key != "" && c.items[write.Guard.Key].Revision != write.Guard.Revision
	if guardFailed || item.Revision != write.IfRevision {
		return storage.Outcome{Revision: c.revision, Current: *item, GuardFailed: guardFailed}
	}
	c.revision++
	event := storage.Event{
		Key: write.Key, Revision: c.revision, Deleted: write.Delete, Previous: item.Value,
		PreviousRevision: item.Revision,
	}
	var deleted, expires int64
	if write.Delete {
		deleted, *item = 1, storage.Item{Key: write.Key}
	} else {
		event.Value, item.Value, item.Revision = write.Value, write.Value, c.revision
		if write.TTL > 0 {
			expires = expiresAt(c.now, write.TTL)
		}
	}
	key := blob(write.Key)
	c.events = append(c.events, event)
	c.writes = append(c.writes,
		Exec(appendSQL, c.revision, key, event.PreviousRevision, deleted, blob(event.Value)),
		Exec(pointSQL, key, c.revision, deleted, expires))
	return storage.Outcome{Committed: true, Revision: c.revision}
}
