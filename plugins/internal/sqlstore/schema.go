package sqlstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"
)

// SchemaVersion rises whenever an older plugin would misread the tables.
const SchemaVersion = 1

// Schema returns the statements that make an empty store, given the database's names for a 64-bit
// integer and for bytes. keysOptions ends the definition of bulkhead_keys.
func Schema(integer, bytes, keysOptions string) []string {
	return []string{
		fmt.Sprintf(`CREATE TABLE bulkhead_meta (id %[1]s PRIMARY KEY CHECK (id = 1), schema_version %[1]s NOT NULL,
			store_id TEXT NOT NULL, revision %[1]s NOT NULL, compacted %[1]s NOT NULL, swept %[1]s NOT NULL)`, integer),
		fmt.Sprintf(`CREATE TABLE bulkhead_log (revision %[1]s PRIMARY KEY, key %[2]s NOT NULL,
			previous %[1]s NOT NULL, deleted %[1]s NOT NULL, value %[2]s NOT NULL)`, integer, bytes),
		`CREATE INDEX bulkhead_log_key ON bulkhead_log (key, revision)`,
		fmt.Sprintf(`CREATE TABLE bulkhead_keys (key %[2]s PRIMARY KEY, revision %[1]s NOT NULL,
			deleted %[1]s NOT NULL, expires %[1]s NOT NULL) %[3]s`, integer, bytes, keysOptions),
		`CREATE INDEX bulkhead_keys_expires ON bulkhead_keys (expires) WHERE expires > 0`,
		fmt.Sprintf(`INSERT INTO bulkhead_meta VALUES (1, %d, '%s', 1, 0, 0)`, SchemaVersion, rand.Text()),
	}
}

// state is the row of bulkhead_meta, and the database's time.
type state struct {
	version int64
	id      string
	// Rows that only revisions before swept would need are gone. It trails compacted.
	revision, compacted, swept int64
	now                        int64
}

func (s *Store) readState(into *state) Statement {
	return Exec(s.stateSQL).Into(&into.version, &into.id, &into.revision, &into.compacted, &into.swept, &into.now)
}

func checkVersion(version int64) error {
	switch {
	case version > SchemaVersion:
		return fmt.Errorf("the database has schema version %d, and this plugin reads only up to %d: run a newer plugin",
			version, SchemaVersion)
	case version < 1:
		return errors.New("the table bulkhead_meta has lost its row: restore the database from a backup")
	}
	return nil
}

// verify stops the store for good if the database is no longer the one that it was serving, which
// had reached known before found was read. To go on would give old revisions new meanings.
func (s *Store) verify(found state, known int64) error {
	err := checkVersion(found.version)
	switch {
	case err != nil:
	case found.id != s.id:
		err = errors.New("the database now holds another store: restart Bulkhead to serve that")
	case found.revision < known:
		err = fmt.Errorf("the database has gone back from revision %d to %d, "+
			"as after a restore or a failover that lost writes: restart Bulkhead and its clients",
			known, found.revision)
	}
	if err != nil {
		s.end(err)
	}
	return err
}

// observe runs statements, and returns the state that followed them.
func (s *Store) observe(ctx context.Context, statements ...Statement) (state, error) {
	var found state
	known := s.tail.head()
	if err := s.database.Read(ctx, append(statements, s.readState(&found))...); err != nil {
		return found, err
	}
	return found, s.verify(found, known)
}

// transact runs reads and then what decide returns, with no other writer in between.
func (s *Store) transact(
	ctx context.Context, announce bool, reads []Statement, decide func(state) ([]Statement, error),
) error {
	ctx, cancel := context.WithTimeout(ctx, transactionLimit)
	defer cancel()
	var found state
	known := s.tail.head()
	reads = append(reads, s.readState(&found))
	return s.database.Write(ctx, Transaction{Announce: announce, Reads: reads, Decide: func() ([]Statement, error) {
		if err := s.verify(found, known); err != nil {
			return nil, err
		}
		return decide(found)
	}})
}

// transactionLimit frees the writer from a database that has stopped answering.
const transactionLimit = 30 * time.Second
