package sqlstore

import (
	"context"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// expiryStep gathers keys that expire close together into one transaction.
	expiryStep = 500 * time.Millisecond
	// expiryPoll finds the keys of a host that has gone.
	expiryPoll  = 10 * time.Second
	expiryBatch = 32

	soonestSQL = `SELECT ` + WholeKeySQL + `, k.revision, k.expires FROM bulkhead_keys k
		WHERE k.expires > 0 ORDER BY k.expires LIMIT $1`
)

// expiresAt rounds up. It counts in the database's time, on which all hosts agree.
func expiresAt(now int64, ttl time.Duration) int64 {
	step := expiryStep.Milliseconds()
	return ((now+ttl.Milliseconds()+1)/step + 1) * step
}

// expire removes some keys that are due, and says when to come back. The removals are ordinary
// compare-and-swaps, so a key that was written again stays, and hosts may race.
func (s *Store) expire(ctx context.Context) (time.Duration, error) {
	type expiring struct {
		key               []byte
		revision, expires int64
	}
	var soonest []expiring
	statement := Exec(soonestSQL, int64(expiryBatch))
	statement.Scan = func(rows Rows) error {
		for rows.Next() {
			var next expiring
			if err := rows.Scan(&next.key, &next.revision, &next.expires); err != nil {
				return err
			}
			soonest = append(soonest, next)
		}
		return nil
	}
	found, err := s.observe(ctx, statement)
	if err != nil {
		return 0, err
	}
	var due []*pending
	for _, next := range soonest {
		if next.expires <= found.now {
			removal := storage.Write{Key: string(next.key), IfRevision: next.revision, Delete: true}
			due = append(due, &pending{write: removal})
		}
	}
	if len(due) > 0 {
		return 0, s.commitGroup(ctx, due)
	}
	pause := expiryPoll
	if len(soonest) > 0 {
		pause = time.Duration(min(soonest[0].expires-found.now, expiryPoll.Milliseconds())) * time.Millisecond
	}
	// Every write with a TTL wakes this loop. Deaf for a while, it costs them nothing.
	deaf := min(pause, expiryStep)
	retry.Sleep(ctx, deaf)
	return pause - deaf, nil
}
