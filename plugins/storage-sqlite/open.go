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
		fmt.Sprintf("journal_size_limit(%d)", walLimit/2), "cache_size(-8192)", "secure_delete(FAST)"}
	readerPragmas = []string{"busy_timeout(5000)", "query_only(ON)"}
)

func open(ctx context.Context, path string, quotaBytes int64) (_ *database, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	// SQLite would let everyone read a file that it made. Its other files take this one's mode.
	// One that exists is not opened, since closing it would drop this process's locks on it.
	if made, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = made.Close() // Nothing was written.
	} else if !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	d := &database{path: path, walPath: path + "-wal", walCeiling: walLimit, turn: make(chan struct{}, 1)}
	d.limit = quota.Limit{Bytes: quotaBytes, Dir: filepath.Dir(path)}
	if d.file, err = openFile(ctx, path); err != nil {
		return nil, err
	}
	if err := d.makeTables(ctx); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

// file is one connection that writes, and a few that read beside it.
type file struct {
	identity               os.FileInfo
	writerPool, readerPool *sql.DB
	connection             *sql.Conn
	writer, readers        statements
	pageBytes              int64
}

func openFile(ctx context.Context, path string) (_ *file, err error) {
	f := &file{}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.close())
		}
	}()
	if f.identity, err = os.Stat(path); err != nil {
		return nil, err
	}
	pragmas := writerPragmas
	if f.identity.Size() == 0 {
		pragmas = append([]string{incrementalPragma}, pragmas...)
	}
	if f.writerPool, err = pool(path, pragmas, 1); err != nil {
		return nil, err
	}
	if f.readerPool, err = pool(path, readerPragmas, readConnections); err != nil {
		return nil, err
	}
	if f.connection, err = f.writerPool.Conn(ctx); err != nil {
		return nil, err
	}
	f.writer = statements{prepare: f.connection.PrepareContext, prepared: map[string]*sql.Stmt{}}
	f.readers = statements{prepare: f.readerPool.PrepareContext, prepared: map[string]*sql.Stmt{}}
	// Once it has had the lock, a writer does not wait long inside SQLite: a checkpoint would, for another
	// program's reader.
	err = f.writer.run(sqlstore.Exec("BEGIN IMMEDIATE"), sqlstore.Exec("PRAGMA page_size").Into(&f.pageBytes),
		sqlstore.Exec("ROLLBACK"), sqlstore.Exec("PRAGMA busy_timeout = 50"))
	if err != nil {
		return nil, err
	}
	return f, nil
}

func pool(path string, pragmas []string, connections int) (*sql.DB, error) {
	address := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{"mode": {"rw"}, "_pragma": pragmas}.Encode()}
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
	create := func() ([]sqlstore.Statement, error) {
		if ours > 0 {
			return nil, nil
		}
		if all > 0 {
			return nil, errors.New("this is another program's database: move it away")
		}
		return dialect.Schema(), nil
	}
	return d.Write(ctx, sqlstore.Transaction{Reads: []sqlstore.Statement{census}, Decide: create})
}

// close folds the log into the file, as SQLite does when its last connection goes.
func (f *file) close() error {
	if f == nil {
		return nil
	}
	failures := []error{f.readers.close(), f.writer.close()}
	if f.readerPool != nil {
		failures = append(failures, f.readerPool.Close())
	}
	if f.connection != nil {
		failures = append(failures, f.connection.Close())
	}
	if f.writerPool != nil {
		failures = append(failures, f.writerPool.Close())
	}
	return errors.Join(failures...)
}
