package suite_test

import (
	"context"
	"slices"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/cache/cachetest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// passThrough is a cache that asks the store each time.
type passThrough struct {
	storage.Store
	flaw string
}

func (p passThrough) Get(ctx context.Context, _, key string, atLeast int64) (storage.Item, int64, error) {
	item, revision, err := p.Store.Get(ctx, key)
	if revision < atLeast && p.flaw != "answers when behind" {
		err = cache.ErrNotHeld
	}
	return item, revision, err
}

func (p passThrough) Range(ctx context.Context, request cache.RangeRequest, yield func(cache.Page) error) error {
	read := storage.RangeRequest{Span: request.Span}
	if request.Exact && p.flaw != "has no history" {
		read.Revision = request.Revision
	}
	var all cache.Page
	var selected int64
	err := p.Store.Range(ctx, read, func(page storage.Page) error {
		all.Revision = page.Revision
		for _, item := range page.Items {
			meets, readable := p.meets(request, item.Value)
			switch {
			case request.Limit > 0 && selected == request.Limit:
				all.Remaining++
			case !readable && p.flaw != "hides damaged values":
				all.Items = append(all.Items, cache.Item{Item: item, Undecided: true})
			case readable && meets:
				all.Items = append(all.Items, cache.Item{Item: item})
				selected++
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return yield(all)
}

func (p passThrough) meets(request cache.RangeRequest, value []byte) (meets, readable bool) {
	labels, readable := stored.ReadLabels(value)
	for _, wanted := range request.Labels {
		got, has := labels.Get(wanted.Key)
		has = has && (len(wanted.Values) == 0 || slices.Contains(wanted.Values, string(got)))
		if has == (wanted.Negated && p.flaw != "ignores negation") {
			return false, readable
		}
	}
	for _, wanted := range request.Fields {
		if got, _ := stored.ReadField(value, wanted.Path); string(got) != wanted.Value {
			return false, readable
		}
	}
	return true, readable
}

func (p passThrough) Watch(ctx context.Context, _ string, request storage.WatchRequest) (storage.Watcher, error) {
	if p.flaw == "ignores a watch's span" {
		request.Span = storage.Span{}
	}
	return p.Store.Watch(ctx, request)
}

func runCacheSuite(t *testing.T, flaw string) {
	cachetest.Run(t, func(_ *testing.T, store storage.Store) cache.Cache { return passThrough{store, flaw} })
}

func TestTheCacheSuitePassesNoFlaw(t *testing.T) { runCacheSuite(t, "") }

func TestTheCacheSuiteRejects(t *testing.T) {
	rejects(t, runCacheSuite,
		flaw{"answers when behind", "DeclinesTheFuture", "want ErrNotHeld"},
		flaw{"has no history", "AgreesWithStorage", "was read at revision"},
		flaw{"ignores negation", "AgreesWithStorage", "Negated:true"},
		flaw{"hides damaged values", "Undecided", "want the damaged value as undecided"},
		flaw{"ignores a watch's span", "QuietResource", "a watch of Secrets got"},
	)
}
