package sqlstore

import (
	"bytes"
	"context"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Values are fetched by subqueries, which leave a planner no order of joins to get wrong.
const (
	valueSQL = `(SELECT l.value FROM bulkhead_log l WHERE l.revision = k.revision)`
	// getColumnsSQL adds the key $2 to the state, so that both are of one moment.
	getColumnsSQL = `, coalesce((SELECT k.revision * (1 - k.deleted) FROM bulkhead_keys k WHERE k.key = $2` +
		ofKeySQL + `), 0), (SELECT ` + valueSQL + ` FROM bulkhead_keys k WHERE k.key = $2` + ofKeySQL + `)`

	// These read the span from $1 to $2 at revision $3. Only a key that has changed since costs a
	// search of its history, whose comparisons are such that only the index of keys can serve them.
	historySQL = ` FROM bulkhead_log h WHERE (h.key, h.revision) <= (k.key, $3) AND h.key >= k.key
		ORDER BY h.key DESC, h.revision DESC LIMIT 1`
	presentSQL = ` FROM bulkhead_keys k WHERE k.key >= $1 AND k.key < $2
		AND 0 = CASE WHEN k.revision <= $3 THEN k.deleted ELSE (SELECT h.deleted` + historySQL + `) END`
	pageSQL = `SELECT k.key, CASE WHEN k.revision <= $3 THEN k.revision ELSE (SELECT h.revision` + historySQL + `) END,
		CASE WHEN k.revision <= $3 THEN ` + valueSQL + ` ELSE (SELECT h.value` + historySQL + `) END` +
		presentSQL + ` ORDER BY k.key LIMIT $4`
	countSQL = `SELECT count(*)` + presentSQL

	firstRows, mostRows = 128, 2048
)

// pastAllKeys stands in for no upper bound.
var pastAllKeys = bytes.Repeat([]byte{0xff}, maxKeyBytes+1)

func bounds(span storage.Span) (start, end []byte) {
	if span.End == "" {
		return blob(span.Start), pastAllKeys
	}
	return blob(span.Start), blob(span.End)
}

// nextRows asks for about as many rows as a page holds, since PostgreSQL sends those too that are not read.
func nextRows(taken int, size int) int64 {
	return int64(min(taken*pageBytes/max(size, 1)+1, mostRows))
}

// Get implements storage.Store.
func (s *Store) Get(ctx context.Context, key string) (item storage.Item, revision int64, err error) {
	get := func(found *state) error {
		statement := Exec(s.getSQL, found.known.revision, blob(key))
		err := s.database.Read(ctx, statement.Into(append(found.destinations(), &item.Revision, &item.Value)...))
		if err != nil {
			return err
		}
		revision = found.revision()
		return s.verify(found)
	}
	err = s.retrying(ctx, func() error {
		_, err := s.witnessed(ctx, get)
		return err
	})
	if err != nil {
		return storage.Item{}, 0, err
	}
	if item.Key = key; item.Revision == 0 {
		item.Value = nil
	}
	s.touched(key, item.Revision)
	return item, revision, nil
}

// Revision implements storage.Store.
func (s *Store) Revision(ctx context.Context) (int64, error) {
	found, err := s.read(ctx)
	if err != nil {
		return 0, err
	}
	return found.revision(), nil
}

// TimeToLive implements storage.Store.
func (s *Store) TimeToLive(ctx context.Context, key string) (time.Duration, error) {
	const expiresSQL = `SELECT coalesce((SELECT k.expires FROM bulkhead_keys k WHERE k.key = $1` + ofKeySQL + `), 0)`
	var expires int64
	found, err := s.read(ctx, Exec(expiresSQL, blob(key)).Into(&expires))
	if err != nil || expires == 0 {
		return 0, err
	}
	// A key that is still there has some time left, however late its removal is.
	return time.Duration(max(expires-found.now, 1)) * time.Millisecond, nil
}

// Range implements storage.Store.
func (s *Store) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	current, err := s.Revision(ctx)
	switch {
	case err != nil:
		return err
	case request.Revision > current:
		return storage.ErrFutureRevision
	case request.Revision == 0:
		request.Revision = current
	}
	for rows := int64(firstRows); ; {
		if request.Limit > 0 {
			rows = min(rows, request.Limit)
		}
		page := storage.Page{Revision: request.Revision}
		var size int
		if page.Items, size, err = s.readItems(ctx, request, rows); err != nil {
			return err
		}
		taken := int64(len(page.Items))
		if taken < rows && size < pageBytes {
			return yield(page)
		}
		request.Span = request.Span.After(page.Items[taken-1].Key)
		if taken == request.Limit {
			start, end := bounds(request.Span)
			err := s.readAt(ctx, request.Revision, Exec(countSQL, start, end, request.Revision).Into(&page.Remaining))
			if err != nil {
				return err
			}
			return yield(page)
		}
		if err := yield(page); err != nil {
			return err
		}
		request.Limit, rows = max(request.Limit-taken, 0), nextRows(len(page.Items), size)
	}
}

func (s *Store) readItems(
	ctx context.Context, request storage.RangeRequest, limit int64,
) (items []storage.Item, size int, err error) {
	start, end := bounds(request.Span)
	statement := Exec(pageSQL, start, end, request.Revision, limit)
	statement.Scan = func(rows Rows) error {
		for items, size = nil, 0; size < pageBytes && rows.Next(); {
			var key []byte
			var item storage.Item
			if err := rows.Scan(&key, &item.Revision, &item.Value); err != nil {
				return err
			}
			item.Key = string(key)
			items, size = append(items, item), size+itemOverhead+len(item.Value)
		}
		return nil
	}
	err = s.readAt(ctx, request.Revision, statement)
	return items, size, err
}

// readAt runs a statement that needs the history from revision on.
func (s *Store) readAt(ctx context.Context, revision int64, statement Statement) error {
	found, err := s.read(ctx, statement)
	if err == nil && revision < found.compacted {
		return storage.ErrCompacted
	}
	return err
}
