package cachefallback

import (
	"context"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// GetStale is Get, at a revision that may be behind storage's but not behind this host's own
// writes. It is atLeast or later, if storage has come that far.
func (s *Store) GetStale(ctx context.Context, resource, key string, atLeast int64) (storage.Item, int64, error) {
	if current := s.current(); current != nil && !Bypassed(ctx) && s.reached(ctx, atLeast) {
		call := current.call(ctx)
		item, revision, err := call.cache.Get(call.ctx, resource, key, max(atLeast, s.known.Load()))
		call.finish(err)
		if err == nil {
			return item, revision, nil
		}
	}
	return s.Get(ctx, key)
}

// Query is what Select reads.
type Query struct {
	cache.RangeRequest
	// Current asks for storage's present revision or a later one.
	Current bool
	// Again says that the revision is that of an earlier Select, so storage need not vouch for it.
	Again bool
}

// Select reads as a cache's Range does, but fails as storage's does. A revision that is not exact
// is as fresh as GetStale's. Storage applies no requirement, so all that it gives is undecided, and
// where there are requirements it knows no limit.
func (s *Store) Select(ctx context.Context, query Query, yield func(cache.Page) error) error {
	unread := query.RangeRequest
	if current := s.current(); current != nil && !Bypassed(ctx) && (query.Again || s.reached(ctx, unread.Revision)) {
		if query.Current {
			if _, err := s.Revision(ctx); err != nil {
				return err
			}
		}
		if !unread.Exact {
			unread.Revision = max(unread.Revision, s.known.Load())
		}
		if done, err := current.read(ctx, &unread, yield); done {
			return err
		}
	}
	return s.readStorage(ctx, unread, yield)
}

// read leaves in unread what it has not yielded, unless it is done.
func (u *uptime) read(
	ctx context.Context, unread *cache.RangeRequest, yield func(cache.Page) error,
) (done bool, stopped error) {
	call := u.call(ctx)
	err := call.cache.Range(call.ctx, *unread, func(page cache.Page) error {
		call.silence.Stop()
		unread.Revision, unread.Exact = page.Revision, true
		if count := len(page.Items); count > 0 {
			unread.Span = unread.Span.After(page.Items[count-1].Key)
			unread.Limit = max(unread.Limit-int64(count), 0)
		}
		stopped = yield(page)
		call.silence.Reset(timeout)
		return stopped
	})
	call.finish(err)
	return err == nil || stopped != nil, stopped
}

func (s *Store) readStorage(ctx context.Context, request cache.RangeRequest, yield func(cache.Page) error) error {
	plain := storage.RangeRequest{Span: request.Span}
	if request.Exact {
		plain.Revision = request.Revision
	}
	selective := len(request.Labels)+len(request.Fields) > 0
	if !selective {
		plain.Limit = request.Limit
	}
	return s.Range(ctx, plain, func(page storage.Page) error {
		items := make([]cache.Item, len(page.Items))
		for i, item := range page.Items {
			items[i] = cache.Item{Item: item, Undecided: selective}
		}
		return yield(cache.Page{Revision: page.Revision, Items: items, Remaining: page.Remaining})
	})
}
