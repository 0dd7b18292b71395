package store

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/cachefallback"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/watch"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// WatchQuery is a watch request.
type WatchQuery struct {
	Selector
	ResourceVersion string
	// InitialEvents asks for the present objects first, as of ResourceVersion or later.
	InitialEvents bool
}

// Watch is an open watch. Call Start once, then Next until it fails, then Close.
type Watch struct {
	collection *Collection
	query      WatchQuery
	after      int64
	cursor     *watch.Cursor
	// filter is the cursor's.
	filter watch.Filter
	// late is the filter that the cursor leaves to us, or nil.
	late *watch.Filter
}

// Watch checks query and fixes where the watch begins: whatever is written after it returns is seen.
func (c *Collection) Watch(ctx context.Context, query WatchQuery) (*Watch, error) {
	after, err := parseRevision(query.ResourceVersion)
	if err != nil {
		return nil, err
	}
	whole, _ := c.narrow(query.Selector)
	filter, late := c.splitFilter(whole)
	feed := c.feed
	if cachefallback.Bypassed(ctx) {
		feed = c.uncached
	}
	// The feed starts before the snapshot is read, so that the two meet without a look at history.
	cursor, err := feed.Open(ctx, filter)
	if err != nil {
		return nil, explain(err)
	}
	if after == 0 {
		if after, err = c.backend.Revision(ctx); err != nil {
			cursor.Close()
			return nil, explain(err)
		}
	}
	return &Watch{collection: c, query: query, after: after, cursor: cursor, filter: filter, late: late}, nil
}

// Start calls visit for each initial object, if those were asked for, and returns the revision
// after which events begin.
func (w *Watch) Start(ctx context.Context, visit func(Entry) error) (int64, error) {
	if w.query.InitialEvents {
		query := Query{
			Selector: w.query.Selector, ResourceVersion: formatRevision(w.after),
			Match: metav1.ResourceVersionMatchNotOlderThan,
		}
		if w.query.ResourceVersion == "" || w.query.ResourceVersion == "0" {
			// The client may write as soon as it sees the header, and expects each write as an event.
			query.Match = metav1.ResourceVersionMatchExact
		}
		listing, err := w.collection.List(query)
		if err != nil {
			return 0, err
		}
		listing.visitsUnreadable = true // As later changes are.
		if _, err := listing.Scan(ctx, visit); err != nil {
			return 0, err
		}
		w.after = listing.revision
	}
	w.cursor.PlaceAfter(w.after)
	return w.after, nil
}

// Next waits for changes, or for a token on wake.
func (w *Watch) Next(ctx context.Context, wake <-chan struct{}) (watch.Step, error) {
	step, err := w.cursor.Next(ctx, wake)
	return w.deliver(ctx, step, err)
}

// Finish takes the place of Next for a watch that ends with revision last.
func (w *Watch) Finish(ctx context.Context, last int64) (watch.Step, error) {
	step, err := w.cursor.Finish(ctx, last)
	return w.deliver(ctx, step, err)
}

func (w *Watch) deliver(ctx context.Context, step watch.Step, err error) (watch.Step, error) {
	if err == nil {
		step.Changes, err = w.refine(ctx, step.Changes)
	}
	if errors.Is(err, storage.ErrCompacted) {
		err = apierrors.NewResourceExpired("The resourceVersion for the provided watch is too old.")
	}
	return step, InHistory(err)
}

// Close ends the watch.
func (w *Watch) Close() { w.cursor.Close() }
