package main

import (
	"context"
	"database/sql"
	"errors"
	"sync"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
)

// statements runs SQL that it compiles only once. No context reaches SQLite: each statement is
// short, and one that can be interrupted costs a goroutine.
type statements struct {
	prepare func(context.Context, string) (*sql.Stmt, error)

	mu       sync.Mutex
	prepared map[string]*sql.Stmt
}

func (s *statements) run(statements ...sqlstore.Statement) error {
	for _, statement := range statements {
		prepared, err := s.compile(statement.SQL)
		if err == nil {
			err = execute(prepared, statement)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func execute(prepared *sql.Stmt, statement sqlstore.Statement) error {
	if statement.Scan == nil {
		_, err := prepared.Exec(statement.Args...)
		return err
	}
	rows, err := prepared.Query(statement.Args...)
	if err != nil {
		return err
	}
	return errors.Join(statement.Scan(rows), rows.Err(), rows.Close())
}

func (s *statements) compile(text string) (*sql.Stmt, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if prepared, found := s.prepared[text]; found {
		return prepared, nil
	}
	prepared, err := s.prepare(context.Background(), text)
	if err != nil {
		return nil, err
	}
	s.prepared[text] = prepared
	return prepared, nil
}

func (s *statements) close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, prepared := range s.prepared {
		err = errors.Join(err, prepared.Close())
	}
	return err
}
