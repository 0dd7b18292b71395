package store

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/cachefallback"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/watch"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Query is a list request.
type Query struct {
	Selector
	ResourceVersion string
	Match           metav1.ResourceVersionMatch
	Limit           int64
	Continue        string
}

// Entry is one listed item.
type Entry struct {
	storage.Item
	// decoded is kept if a selector needed it, so that it is not decoded twice.
	decoded runtime.Object
	// batch is set where values are decoded many at a time. position is the entry's in it.
	batch    *batch
	position int
	// omitted, unless it is 0, stands for the value, which Fill can read at the revision readAt.
	omitted cache.Fingerprint
	readAt  int64
	// ordinal, in a listing that is sifted, counts the items before this one, selected or not.
	ordinal int
}

// Object returns the entry as a client may see it.
func (c *Collection) Object(entry Entry) (runtime.Object, error) {
	if entry.decoded != nil {
		return entry.decoded, nil
	}
	if entry.batch != nil {
		return c.batched(entry)
	}
	return c.Decode(entry.Item)
}

// Listing is a query being read. After its first Scan it is pinned to one revision.
type Listing struct {
	collection *Collection
	filter     watch.Filter
	scope      string
	span       storage.Span
	// revision is 0 until it is known; atLeast then bounds it from below.
	revision, atLeast int64
	limit             int64
	continued         bool
	// stale is true where the client allows a revision before the current one.
	stale bool
	// counts is false where a count of the remaining keys would not be one of the remaining items.
	counts      bool
	omitsValues bool
	// visitsUnreadable selects a value that the selector can't judge, for the visitor to fail on or pass over.
	visitsUnreadable bool
	// sifted is true where the host judges every item, and the cache none.
	sifted bool
}

// List checks query and resolves the API's resourceVersion rules. It reads nothing.
func (c *Collection) List(query Query) (*Listing, error) {
	l := &Listing{collection: c, limit: max(query.Limit, 0), counts: query.empty()}
	l.filter, l.scope = c.narrow(query.Selector)
	l.span, l.sifted = l.filter.Span(), l.sifts()
	paged := l.filter.Key == ""

	if query.Continue != "" && paged {
		start, revision, err := decodeToken(query.Continue)
		if err != nil {
			return nil, err
		}
		if query.ResourceVersion != "" && query.ResourceVersion != "0" {
			return nil, apierrors.NewBadRequest("specifying resource version is not allowed when using continue")
		}
		l.span.Start, l.revision, l.continued = l.scope+start, max(revision, 0), true
		return l, nil
	}

	revision, err := parseRevision(query.ResourceVersion)
	if err != nil {
		return nil, apierrors.NewBadRequest("invalid resource version: " + err.Error())
	}
	if query.Match == metav1.ResourceVersionMatchExact || query.Match == "" && l.limit > 0 && paged {
		l.revision = revision
	} else {
		l.atLeast = revision
	}
	l.stale = query.ResourceVersion != ""
	if query.ResourceVersion == "0" && c.kind.TTL == 0 {
		// kube-apiserver's cache answers "0" with the whole list. Events, which expire, are not in it.
		l.limit = 0
	}
	return l, nil
}

// Scan calls visit for each selected item, in key order, and returns the list's metadata.
func (l *Listing) Scan(ctx context.Context, visit func(Entry) error) (metav1.ListMeta, error) {
	metadata, err := l.scan(ctx, visit)
	if errors.Is(err, storage.ErrFutureRevision) {
		if err := l.collection.await(ctx, max(l.revision, l.atLeast)); err != nil {
			return metav1.ListMeta{}, err
		}
		metadata, err = l.scan(ctx, visit)
	}
	if errors.Is(err, storage.ErrCompacted) {
		return metav1.ListMeta{}, l.expired()
	}
	return metadata, explain(err)
}

func (l *Listing) expired() error {
	if l.continued {
		return expiredToken(strings.TrimPrefix(l.span.Start, l.scope))
	}
	return apierrors.NewResourceExpired("The resourceVersion for the provided list is too old.")
}

// Tail returns the listing of count items from key on, at the revision that Scan read.
func (l *Listing) Tail(key string, count int64) *Listing {
	tail := *l
	tail.span.Start, tail.limit = key, count
	return &tail
}

var errPageFull = errors.New("the page is full")

// request is what the cache is asked to judge, and whether that is all.
func (l *Listing) request() (request cache.RangeRequest, delegated bool) {
	if l.sifted {
		return cache.RangeRequest{Resource: l.collection.prefix}, false
	}
	return l.collection.delegate(&l.filter)
}

func (l *Listing) scan(ctx context.Context, visit func(Entry) error) (metav1.ListMeta, error) {
	request, delegated := l.request()
	request.Skim = l.sifted
	request.Span, request.Revision, request.Exact = l.span, max(l.revision, l.atLeast), l.revision != 0
	if delegated {
		_, remote := l.collection.kind.Codec.(RemoteCodec)
		request.Limit, request.Skim = l.limit, l.omitsValues && !remote
	}
	query := cachefallback.Query{RangeRequest: request, Current: !l.stale && !request.Exact}
	var (
		selected, remaining int64
		lastKey             string
		passed              int
	)
	full := func() bool { return l.limit > 0 && selected == l.limit }
	take := func(entry Entry) error {
		if full() {
			return errPageFull
		}
		selected, lastKey = selected+1, entry.Key
		return visit(entry)
	}
	err := l.collection.backend.Select(ctx, query, func(page cache.Page) error {
		if page.Revision < l.atLeast {
			return storage.ErrFutureRevision
		}
		l.revision, remaining = page.Revision, page.Remaining
		if count := len(page.Items); l.sifted && count > 0 {
			err := l.sift(ctx, page, passed, take)
			if passed += count; err == nil && full() && lastKey != page.Items[count-1].Key {
				return errPageFull
			}
			return err
		}
		batch := l.collection.newBatch(page.Items)
		for i, item := range page.Items {
			if full() {
				return errPageFull
			}
			entry := Entry{Item: item.Item, batch: batch, position: i, omitted: item.Skimmed, readAt: page.Revision}
			entry, ok, err := l.pick(entry, delegated && !item.Undecided)
			if ok {
				err = take(entry)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	more := remaining > 0
	if errors.Is(err, errPageFull) {
		more, err = true, nil
	}
	metadata := metav1.ListMeta{ResourceVersion: formatRevision(l.revision)}
	if more {
		metadata.Continue = encodeToken(strings.TrimPrefix(lastKey, l.scope)+"\x00", l.revision)
		if l.counts {
			metadata.RemainingItemCount = &remaining
		}
	}
	return metadata, err
}

func (l *Listing) pick(entry Entry, selected bool) (Entry, bool, error) {
	if selected {
		return entry, true, nil
	}
	object, err := l.collection.Object(entry)
	if _, unreadable := errors.AsType[*UnreadableError](err); unreadable && l.visitsUnreadable {
		return entry, true, nil
	}
	if err != nil {
		return Entry{}, false, err
	}
	attributes, err := l.collection.attributes(object)
	return Entry{Item: entry.Item, decoded: object}, err == nil && l.filter.Matches(attributes), err
}
