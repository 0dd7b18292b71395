// Package sqlstore keeps the storage contract in SQL tables. It is all that the SQLite and
// PostgreSQL plugins have in common; each supplies a Database.
//
// Every change is one row of bulkhead_log, under a revision of its own, and bulkhead_keys points
// from each key to its latest row. A writer locks the row of bulkhead_meta until it has committed,
// and counts on from the log's last revision. So revisions have no gaps and become visible in order.
// A sequence would be cheaper, but would let a reader see revision 8 while 7 is still to commit.
//
// While another program holds a snapshot, PostgreSQL keeps every old version of a row, and a lookup
// visits all that have the same entry in the index. So a row that changes often has its revision in
// its primary key, and is looked up by that, or as the newest.
//
// Each read is one short statement and holds no snapshot between pages, so no reader keeps the
// database from reusing space. Rows are removed only after the compacted revision has been raised
// past them: a read is whole if it finds, afterwards, that its revision has not been compacted.
package sqlstore

import (
	"context"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Database runs statements. An error that a later try may not meet wraps storage.ErrUnavailable.
type Database interface {
	// Read runs the statements in order. Each sees all that was committed before it began.
	Read(ctx context.Context, statements ...Statement) error
	// Write runs a transaction durably, alone among all writers of the database, and in its turn.
	// Any error but storage.ErrOutcomeUnknown means that nothing was written.
	Write(ctx context.Context, transaction Transaction) error
	// Admit fails with storage.ErrFull if it is known that the write does not fit.
	Admit(write storage.Write) error
	// Reclaim is called when a compaction has removed rows, to make their space reusable.
	Reclaim(ctx context.Context) error
	// Reconnect gives up the connections that are open, if they can lead to different servers.
	Reconnect()
	Dialect() Dialect
	storage.Space
}

// Dialect is the SQL in which the databases differ.
type Dialect struct {
	// Integer and Bytes are types. KeysOptions ends the definition of bulkhead_keys.
	Integer, Bytes, KeysOptions string
	// Now is an expression for the database's time, in milliseconds since 1970.
	Now string
	// Instance is an expression for an integer. It changes whenever another writer may have gone on
	// from an earlier state, and may change at other times.
	Instance string
	// Upgrade completes the common steps from schema 1 to 2.
	Upgrade func(steps []string) []string
	// OlderPlugins, if others can share the database, counts the sessions of plugins that know only schema 1.
	OlderPlugins string
}

// Transaction reads and then writes, which takes two round trips however much it does.
type Transaction struct {
	Reads []Statement
	// Decide is called after the reads, and returns the writes. An error abandons the transaction.
	Decide func() ([]Statement, error)
	// Announce says that other hosts need to hear of the writes, if there are any.
	Announce bool
	Urgency  Urgency
}

// Urgency is a transaction's claim on the last of a disk's room.
type Urgency int

// Deletes and compactions make room, and have the zero value.
const (
	Ordinary Urgency = iota - 2
	UsesReserve
	MakesRoom
)

// ErrRoomMade is the error of a Write that met a full disk, and has freed some of it for another try.
var ErrRoomMade = fmt.Errorf("%w: the disk was full, and its reserve has been given up", storage.ErrUnavailable)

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
