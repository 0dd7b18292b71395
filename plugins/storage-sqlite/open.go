package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
)

const readConnections = 4

var (
	// FULL syncs the log at each commit. The size limit cuts it back whenever it starts over.
	writerPragmas = []string{"busy_timeout(5000)", "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(ON)",
		fmt.Sprintf("journal_size_limit(%d)", walLimit/2), "cache_size(-8192)"}
	readerPragmas = []string{"busy_timeout(5000)", "query_only(ON)"}
)

func open(ctx context.Context, path string, quotaBytes int64) (_ *database, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	// SQLite would let everyone read a file that it made. Its other files take this one's mode.
	// One that exists is not opened, since closing it would drop this process's locks on it.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close() // Nothing was written.
	} else if !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	d := &database{walPath: path + "-wal", walCeiling: walLimit, turn: make(chan struct{}, 1)}
	d.limit = quota.Limit{Bytes: quotaBytes, Dir: filepath.Dir(path)}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.close())
		}
	}()
	if d.writerPool, err = pool(path, writerPragmas, 1); err != nil {
		return nil, err
	}
	if d.readerPool, err = pool(path, readerPragmas, readConnections); err != nil {
		return nil, err
	}
	if d.connection, err = d.writerPool.Conn(ctx); err != nil {
		return nil, err
	}
	d.writer = statements{prepare: d.connection.PrepareContext, prepared: map[string]*sql.Stmt{}}
	d.readers = statements{prepare: d.readerPool.PrepareContext, prepared: map[string]*sql.Stmt{}}
	if err := d.writer.run(sqlstore.Exec("PRAGMA page_size").Into(&d.pageBytes)); err != nil {
		return nil, err
	}
	if err := d.makeTables(ctx); err != nil {
		return nil, err
	}
	// From here on a writer does not wait long inside SQLite: a checkpoint would, for another program's reader.
	return d, d.writer.run(sqlstore.Exec("PRAGMA busy_timeout = 50"))
}

func pool(path string, pragmas []string, connections int) (*sql.DB, error) {
	address := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{"_pragma": pragmas}.Encode()}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

func (d *database) makeTables(ctx context.Context) error {
	var ours, all int64
	const censusSQL = `SELECT count(*) FILTER (WHERE name = 'bulkhead_meta'), count(*) FROM sqlite_schema`
	census := sqlstore.Exec(censusSQL).Into(&ours, &all)
	create := func() (writes []sqlstore.Statement, err error) {
		if ours > 0 {
			return nil, nil
		}
		if all > 0 {
			return nil, errors.New("this is another program's database: move it away")
		}
		for _, statement := range sqlstore.Schema("INTEGER", "BLOB", "WITHOUT ROWID") {
			writes = append(writes, sqlstore.Exec(statement))
		}
		return writes, nil
	}
	return d.Write(ctx, sqlstore.Transaction{Reads: []sqlstore.Statement{census}, Decide: create})
}

// close folds the log into the file, as SQLite does when its last connection goes.
func (d *database) close() error {
	failures := []error{d.readers.close(), d.writer.close()}
	if d.readerPool != nil {
		failures = append(failures, d.readerPool.Close())
	}
	if d.connection != nil {
		failures = append(failures, d.connection.Close())
	}
	if d.writerPool != nil {
		failures = append(failures, d.writerPool.Close())
	}
	return errors.Join(failures...)
}
