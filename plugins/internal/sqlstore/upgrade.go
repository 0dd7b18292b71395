package sqlstore

import (
	"sync"
	"time"
)

const (
	// olderGrace lets an older plugin reconnect or restart before it counts as gone.
	olderGrace    = 15 * time.Second
	olderInterval = time.Second
	// Each try at the upgrade holds up other calls, so the pause after one that fails doubles.
	firstSetback, lastSetback = time.Minute, time.Hour

	// Schema 1 keeps the current revision in bulkhead_meta.
	advanceSQL = `UPDATE bulkhead_meta SET revision = (SELECT max(revision) FROM bulkhead_log)
		WHERE id = 1 AND revision < (SELECT max(revision) FROM bulkhead_log)`
)

// olderPlugins holds the upgrade back while a plugin that knows only schema 1 uses the database, so that hosts
// can be upgraded one at a time. Until then this one writes schema 1 too, where every stamp is 0.
type olderPlugins struct {
	mu                   sync.Mutex
	seen                 bool
	lookedAt, quietSince time.Time
	instance             int64
	tell                 sync.Once
}

func (o *olderPlugins) due(now time.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.seen || now.Sub(o.lookedAt) >= olderInterval
}

// gone takes the result of a look. A new instance of the database has dropped everyone's connections.
func (o *olderPlugins) gone(sessions, instance int64, now time.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if sessions > 0 {
		o.seen, o.quietSince = true, time.Time{}
	} else if o.quietSince.IsZero() || instance != o.instance {
		o.quietSince = now
	}
	o.lookedAt, o.instance = now, instance
	return sessions == 0 && (!o.seen || now.Sub(o.quietSince) >= olderGrace)
}

// setback puts off an upgrade that has failed, as when pg_dump holds the tables or the disk is full.
type setback struct {
	mu    sync.Mutex
	pause time.Duration
	until time.Time
}

func (b *setback) note(now time.Time) (pause time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pause = min(max(2*b.pause, firstSetback), lastSetback)
	b.until = now.Add(b.pause)
	return b.pause
}

func (b *setback) lasts(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return now.Before(b.until)
}

// askToUpgrade returns reads for a transaction, and what tells after them whether it should upgrade schema 1.
func (s *Store) askToUpgrade() (reads []Statement, ready func(*state) bool) {
	switch {
	case s.setback.lasts(time.Now()):
		return nil, func(*state) bool { return false }
	case s.dialect.OlderPlugins == "":
		return nil, func(*state) bool { return true }
	case s.version.Load() == SchemaVersion || !s.older.due(time.Now()):
		return nil, func(*state) bool { return false }
	}
	var sessions int64
	return []Statement{Exec(s.dialect.OlderPlugins).Into(&sessions)}, func(found *state) bool {
		if sessions > 0 {
			s.older.tell.Do(func() {
				s.logger.Info("an older plugin uses the database, so its tables are upgraded once that has gone")
			})
		}
		return s.older.gone(sessions, found.instance, time.Now())
	}
}
