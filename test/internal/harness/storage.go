package harness

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
)

// Backends lists the storage plugins.
var Backends = []string{"storage-etcd", "storage-sqlite", "storage-postgres", "storage-memory"}

// UseStorage returns the Options.Set for an empty store of a backend. It starts a PostgreSQL if
// that needs one, or skips the test as postgrestest.Start does.
func UseStorage(t testing.TB, backend string) []string {
	t.Helper()
	if backend != "storage-postgres" {
		return []string{"plugins.storage.use=" + backend}
	}
	settings, err := UsePostgres(postgrestest.Start(t))
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

// UsePostgres returns the Options.Set for a new database on server.
func UsePostgres(server *postgrestest.Server) ([]string, error) {
	dsn, err := server.NewDatabase()
	return []string{"plugins.storage={use: storage-postgres, config: {dsn: " + strconv.Quote(dsn) + "}}"}, err
}

// ExitCode waits for a server that is to end by itself.
func (b *Bulkhead) ExitCode() (int, error) {
	select {
	case <-b.process.exited:
		return b.process.cmd.ProcessState.ExitCode(), nil
	case <-time.After(stopTimeout):
		return 0, errors.New("bulkhead is still running")
	}
}
