package sqlstore

import (
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// SchemaVersion rises whenever an older plugin would misread the tables.
const SchemaVersion = 2

func (d Dialect) firstSchema() []Statement {
	return statements(
		fmt.Sprintf(`CREATE TABLE bulkhead_meta (id %[1]s PRIMARY KEY CHECK (id = 1), schema_version %[1]s NOT NULL,
			store_id TEXT NOT NULL, revision %[1]s NOT NULL, compacted %[1]s NOT NULL, swept %[1]s NOT NULL)`,
			d.Integer),
		fmt.Sprintf(`CREATE TABLE bulkhead_log (revision %[1]s PRIMARY KEY, key %[2]s NOT NULL,
			previous %[1]s NOT NULL, deleted %[1]s NOT NULL, value %[2]s NOT NULL)`, d.Integer, d.Bytes),
		`CREATE INDEX bulkhead_log_key ON bulkhead_log (key, revision)`,
		fmt.Sprintf(`CREATE TABLE bulkhead_keys (key %[2]s PRIMARY KEY, revision %[1]s NOT NULL,
			deleted %[1]s NOT NULL, expires %[1]s NOT NULL) %[3]s`, d.Integer, d.Bytes, d.KeysOptions),
		`CREATE INDEX bulkhead_keys_expires ON bulkhead_keys (expires) WHERE expires > 0`,
		fmt.Sprintf(`INSERT INTO bulkhead_meta VALUES (1, 1, '%s', 1, 0, 0)`, rand.Text()),
	)
}

// Schema returns the statements that make an empty store. It takes the way that every older store has taken.
func (d Dialect) Schema() []Statement { return append(d.firstSchema(), d.upgrade()...) }

// upgrade takes schema 1 to 2. It waits at least for the first write, so a store that is only looked at,
// and then refused, stays as it was. It does not alter bulkhead_meta, since other hosts' writers hold
// that table while they wait for this one.
func (d Dialect) upgrade() []Statement {
	return statements(d.Upgrade([]string{
		fmt.Sprintf(`ALTER TABLE bulkhead_log ADD COLUMN stamp %s NOT NULL DEFAULT 0`, d.Integer),
		`ALTER TABLE bulkhead_log ADD COLUMN long_key ` + d.Bytes,
		// Restoring a dump of schema 1 leaves this table behind.
		fmt.Sprintf(`CREATE TABLE IF NOT EXISTS bulkhead_swept (revision %s PRIMARY KEY)`, d.Integer),
		`DELETE FROM bulkhead_swept`,
		`INSERT INTO bulkhead_swept SELECT swept FROM bulkhead_meta WHERE id = 1`,
		`UPDATE bulkhead_meta SET schema_version = 2 WHERE id = 1`,
	})...)
}

func statements(texts ...string) (all []Statement) {
	for _, text := range texts {
		all = append(all, Exec(text))
	}
	return all
}

var errNewerSchema = errors.New("run a newer plugin")

func checkVersion(version int64) error {
	switch {
	case version > SchemaVersion:
		return fmt.Errorf("the database has schema version %d, and this plugin reads only up to %d: %w",
			version, SchemaVersion, errNewerSchema)
	case version < 1:
		return fmt.Errorf("%w: the table bulkhead_meta has lost its row: restore the database from a backup",
			storage.ErrUnavailable)
	}
	return nil
}
