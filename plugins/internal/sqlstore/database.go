// Package sqlstore keeps the storage contract in three SQL tables. It is all that the SQLite and
// PostgreSQL plugins have in common; each supplies a Database.
//
// Every change is one row of bulkhead_log, under a revision of its own, and bulkhead_keys points
// from each key to its latest row. Revisions come from a counter in bulkhead_meta that a writer
// holds locked until it has committed. So they have no gaps and become visible in order. A
// sequence would be cheaper, but would let a reader see revision 8 while 7 is still to commit.
//
// Each read is one short statement and holds no snapshot between pages, so no reader keeps the
// database from reusing space. Rows are removed only after the compacted revision has been raised
// past them: a read is whole if it finds, afterwards, that its revision has not been compacted.
package sqlstore

import "context"

// Database runs statements. An error that a later try may not meet wraps storage.ErrUnavailable.
type Database interface {
	// Read runs the statements in order. Each sees all that was committed before it began.
	Read(ctx context.Context, statements ...Statement) error
	// Write runs a transaction durably, alone among all writers of the database, and in its turn.
	// Any error but storage.ErrOutcomeUnknown means that nothing was written.
	Write(ctx context.Context, transaction Transaction) error
	// Admit fails with storage.ErrFull if it is known that a put of so many bytes does not fit.
	Admit(bytes int) error
	// Reclaim is called when a compaction has removed rows, to make their space reusable.
	Reclaim(ctx context.Context) error
	// Now is an SQL expression for the database's time, in milliseconds since 1970.
	Now() string
}

// Transaction reads and then writes, which takes two round trips however much it does.
type Transaction struct {
	Reads []Statement
	// Decide is called after the reads, and returns the writes. An error abandons the transaction.
	Decide func() ([]Statement, error)
	// Announce says that other hosts need to hear of the writes, if there are any.
	Announce bool
}

// Statement is SQL that both databases understand, with its arguments.
type Statement struct {
	SQL  string
	Args []any
	// Scan, if set, is given the result. It need not read every row.
	Scan func(Rows) error
}

// Rows is the result of a Statement.
type Rows interface {
	Next() bool
	Scan(into ...any) error
}

// Exec is a statement with no result.
func Exec(sql string, args ...any) Statement { return Statement{SQL: sql, Args: args} }

// Into has the statement's first row, if it has one, read into the destinations.
func (s Statement) Into(destinations ...any) Statement {
	s.Scan = func(rows Rows) error {
		if !rows.Next() {
			return nil
		}
		return rows.Scan(destinations...)
	}
	return s
}

// blob never returns nil, which a driver would send as NULL.
func blob[T string | []byte](content T) []byte {
	if len(content) == 0 {
		return []byte{}
	}
	return []byte(content)
}
