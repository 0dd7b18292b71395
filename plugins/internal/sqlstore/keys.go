package sqlstore

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// An entry of a PostgreSQL index has at most 2,704 bytes, and a key has no limit. So the column key holds a long
// key's head and hash, and its rows of the log hold the whole of it in long_key. That column key sorts as the keys
// do, except among long keys with the same head. Those, a tie, lie together in the order of their hashes.
const (
	headBytes = 2048

	// WholeKeySQL is the key of the row k, of either table. Schema 1 has no long key and no column for one.
	// There the name falls through to the outer query's.
	WholeKeySQL = `CASE WHEN length(k.key) <= 2048 THEN k.key
		ELSE (SELECT (SELECT long_key FROM bulkhead_log w WHERE w.revision = k.revision)
			FROM (SELECT CAST(NULL AS BYTEA) AS long_key) absent) END`
	exactlySQL = ` AND ` + WholeKeySQL + ` >= $%[1]d AND (` + WholeKeySQL + ` < $%[2]d OR length($%[2]d) = 0)`
)

// pastAllKeys stands in for no upper bound.
var pastAllKeys = bytes.Repeat([]byte{0xff}, headBytes+sha256.Size+1)

// errLongKeyInSchema1 is not storage.ErrTooLarge, of which a client is told only that its request is too large.
var errLongKeyInSchema1 = fmt.Errorf("%w: a key of over %d bytes needs schema 2, and the tables still have schema 1; "+
	"choose a shorter name, or upgrade every host and wait until the log says \"upgraded the tables\"",
	storage.ErrUnsupported, headBytes)

func isLong(key string) bool { return len(key) > headBytes }

// indexed is what the column key holds.
func indexed(key string) []byte {
	if !isLong(key) {
		return blob(key)
	}
	hash := sha256.Sum256([]byte(key))
	return append([]byte(key[:headBytes]), hash[:]...)
}

// tieOf returns the span of the long keys that have the same head as this one.
func tieOf(long string) storage.Span {
	head := long[:headBytes]
	return storage.Prefix(head).After(head)
}

// inSpan completes SQL that selects the rows k whose column key is from $1 up to $2, and has args from $3 on. A bound
// that is long may cut through a tie. Then the whole tie is selected, and a condition in place of %s sifts it.
func inSpan(span storage.Span, sql string, args ...any) Statement {
	start, end := blob(span.Start), blob(span.End)
	if isLong(span.Start) {
		start = blob(tieOf(span.Start).Start)
	}
	if span.End == "" {
		end = pastAllKeys
	} else if isLong(span.End) {
		end = append(end[:headBytes], pastAllKeys[headBytes:]...)
	}
	args, condition := append([]any{start, end}, args...), ""
	if isLong(span.Start) || isLong(span.End) {
		condition = fmt.Sprintf(exactlySQL, len(args)+1, len(args)+2)
		args = append(args, blob(span.Start), blob(span.End))
	}
	return Exec(fmt.Sprintf(sql, condition), args...)
}
