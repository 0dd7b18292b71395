package sqlstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	tailBytes = 4 << 20

	// The CASE keeps a planner from choosing the index of keys, whose rows it would have to sort.
	eventsSQL = `SELECT k.revision, ` + WholeKeySQL + `, k.deleted, k.previous, k.value,
		(SELECT p.value FROM bulkhead_log p WHERE p.revision = k.previous)
		FROM bulkhead_log k WHERE k.revision > $3 AND k.revision <= $4
		AND CASE WHEN k.key >= $1 AND k.key < $2 %s THEN 1 ELSE 0 END = 1
		ORDER BY k.revision LIMIT $5`
	// eventsWindow bounds how many revisions one statement examines.
	eventsWindow = 4096
)

// tail holds the latest events, so that watchers which keep up cost the database nothing. It has
// every revision from start to its end, with no gap. Without it, each write would cost a query for each watcher.
type tail struct {
	mu sync.Mutex
	// events[i] has revision start+1+i.
	start     int64
	events    []storage.Event
	size      int
	compacted int64
	// changed is closed and replaced whenever any of those changes.
	changed chan struct{}
}

func eventSize(event storage.Event) int {
	return itemOverhead + len(event.Key) + len(event.Value) + len(event.Previous)
}

func (t *tail) end() int64 { return t.start + int64(len(t.events)) }

// head is a revision that the database has reached.
func (t *tail) head() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.end()
}

// extend adds the events that it lacks, and reports false if they would leave a gap.
func (t *tail) extend(events []storage.Event) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.end()
	for _, event := range events {
		if event.Revision == t.end()+1 {
			t.events, t.size = append(t.events, event), t.size+eventSize(event)
		}
	}
	for t.size > tailBytes {
		t.size -= eventSize(t.events[0])
		t.events[0] = storage.Event{}
		t.start, t.events = t.start+1, t.events[1:]
	}
	if t.end() > before {
		t.announce()
	}
	return len(events) == 0 || events[len(events)-1].Revision <= t.end()
}

func (t *tail) compact(revision int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if revision <= t.compacted {
		return
	}
	t.compacted = revision
	if revision > t.end() {
		t.start, t.events, t.size = revision, nil, 0
	}
	t.announce()
}

func (t *tail) announce() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// follower brings the tail up to date with the writes that this process did not see succeed.
func (s *Store) follower(poll time.Duration) func(context.Context) (time.Duration, error) {
	return func(ctx context.Context) (time.Duration, error) {
		after := s.tail.head()
		history := eventsBetween(storage.Span{}, after, after+eventsWindow, firstRows)
		found, err := s.observe(ctx, history.statement)
		if err != nil {
			return 0, err
		}
		if after >= found.compacted && !s.tail.extend(history.batch.Events) {
			return 0, errors.New("the table bulkhead_log has lost rows: restore the database from a backup")
		}
		s.tail.compact(found.compacted)
		if s.tail.head() < found.revision() {
			return 0, nil
		}
		return poll, nil
	}
}

// history is a statement that reads events, and its result.
type history struct {
	statement Statement
	batch     storage.Batch
	size      int
}

// eventsBetween reads the first events of span in (after, upTo]. The batch's Revision means
// something only if the database had reached upTo.
func eventsBetween(span storage.Span, after, upTo, limit int64) *history {
	h := &history{statement: inSpan(span, eventsSQL, after, upTo, limit)}
	h.statement.Scan = func(rows Rows) error {
		h.batch, h.size = storage.Batch{Revision: upTo}, 0
		for rows.Next() {
			var key []byte
			var deleted int64
			var event storage.Event
			err := rows.Scan(&event.Revision, &key, &deleted, &event.PreviousRevision, &event.Value, &event.Previous)
			if err != nil {
				return err
			}
			event.Key, event.Deleted = string(key), deleted != 0
			h.batch.Events, h.size = append(h.batch.Events, event), h.size+eventSize(event)
			if h.size >= pageBytes || int64(len(h.batch.Events)) == limit {
				h.batch.Revision = event.Revision
				break
			}
		}
		return nil
	}
	return h
}
