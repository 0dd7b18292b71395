package sqlstore

import (
	"context"
	"slices"
	"strings"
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
	presentSQL = ` FROM bulkhead_keys k WHERE k.key >= $1 AND k.key < $2 %s
		AND 0 = CASE WHEN k.revision <= $3 THEN k.deleted ELSE (SELECT h.deleted` + historySQL + `) END`
	itemsSQL = `SELECT ` + WholeKeySQL + `,
		CASE WHEN k.revision <= $3 THEN k.revision ELSE (SELECT h.revision` + historySQL + `) END,
		CASE WHEN k.revision <= $3 THEN ` + valueSQL + ` ELSE (SELECT h.value` + historySQL + `) END` + presentSQL
	pageSQL = itemsSQL + ` ORDER BY k.key LIMIT $4`
	// tieSQL sorts its whole span, since no index has the order of whole keys.
	tieSQL   = itemsSQL + ` ORDER BY 1 LIMIT $4`
	countSQL = `SELECT count(*)` + presentSQL

	firstRows, mostRows = 128, 2048
)

// nextRows asks for about as many rows as a page holds, since PostgreSQL sends those too that are not read.
func nextRows(taken int, size int) int64 {
	return int64(min(taken*pageBytes/max(size, 1)+1, mostRows))
}

// Get implements storage.Store.
func (s *Store) Get(ctx context.Context, key string) (item storage.Item, revision int64, err error) {
	get := func(found *state) error {
		statement := Exec(s.getSQL, found.known.revision, indexed(key))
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
	found, err := s.read(ctx, Exec(expiresSQL, indexed(key)).Into(&expires))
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
		read, err := s.readInOrder(ctx, request, rows)
		if err != nil {
			return err
		}
		page, taken := storage.Page{Revision: request.Revision, Items: read.items}, int64(len(read.items))
		if !read.cut {
			return yield(page)
		}
		request.Span = request.Span.After(page.Items[taken-1].Key)
		if taken == request.Limit {
			count := inSpan(request.Span, countSQL, request.Revision).Into(&page.Remaining)
			if err := s.readAt(ctx, request.Revision, count); err != nil {
				return err
			}
			return yield(page)
		}
		if err := yield(page); err != nil {
			return err
		}
		request.Limit, rows = max(request.Limit-taken, 0), read.nextRows
	}
}

// run is the first items of a span.
type run struct {
	items []storage.Item
	// cut says that more may follow, and nextRows how many to ask for then.
	cut      bool
	nextRows int64
}

// readInOrder returns at least one item, unless the span has none.
func (s *Store) readInOrder(ctx context.Context, request storage.RangeRequest, limit int64) (run, error) {
	read, err := s.readRun(ctx, pageSQL, request, limit)
	if err != nil || !slices.ContainsFunc(read.items, func(item storage.Item) bool { return isLong(item.Key) }) {
		return read, err
	}
	slices.SortFunc(read.items, func(a, b storage.Item) int { return strings.Compare(a.Key, b.Key) })
	last := read.items[len(read.items)-1].Key
	if !read.cut || !isLong(last) {
		return read, nil
	}
	// The first keys of the last tie may be among those that were not read.
	tie := tieOf(last)
	read.items = slices.DeleteFunc(read.items, func(item storage.Item) bool { return tie.Contains(item.Key) })
	if len(read.items) > 0 {
		return read, nil
	}
	if tie.End != "" && request.Span.Contains(tie.End) {
		request.Span.End = tie.End
	}
	read, err = s.readRun(ctx, tieSQL, request, limit)
	read.cut = len(read.items) > 0 // The span goes on after the tie.
	return read, err
}

func (s *Store) readRun(ctx context.Context, sql string, request storage.RangeRequest, limit int64) (run, error) {
	var items []storage.Item
	var size int
	statement := inSpan(request.Span, sql, request.Revision, limit)
	statement.Scan = func(rows Rows) error {
		for items, size = nil, 0; size < pageBytes && rows.Next(); {
			var key []byte
			var item storage.Item
			if err := rows.Scan(&key, &item.Revision, &item.Value); err != nil {
				return err
			}
			item.Key = string(key)
			items, size = append(items, item), size+itemOverhead+len(key)+len(item.Value)
		}
		return nil
	}
	err := s.readAt(ctx, request.Revision, statement)
	return run{items, int64(len(items)) == limit || size >= pageBytes, nextRows(len(items), size)}, err
}

// readAt runs a statement that needs the history from revision on.
func (s *Store) readAt(ctx context.Context, revision int64, statement Statement) error {
	found, err := s.read(ctx, statement)
	if err == nil && revision < found.compacted {
		return storage.ErrCompacted
	}
	return err
}
