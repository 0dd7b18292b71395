package encode

import (
	"bytes"
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/cache/cachetest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// relay is a cache that reads storage, and counts the values that it was asked for.
type relay struct {
	cache.Cache
	store  storage.Store
	values atomic.Int64
	// afterOmitting, if set, runs between a read that omits values and its first page.
	afterOmitting atomic.Pointer[func()]
	down          atomic.Bool
}

func (r *relay) Revision(ctx context.Context) (int64, error) { return r.store.Revision(ctx) }

func (r *relay) Range(ctx context.Context, request cache.RangeRequest, yield func(cache.Page) error) error {
	if r.down.Load() {
		return cache.ErrNotHeld
	}
	plain := storage.RangeRequest{Span: request.Span, Limit: request.Limit}
	if request.Exact {
		plain.Revision = request.Revision
	}
	return r.store.Range(ctx, plain, func(page storage.Page) error {
		items := make([]cache.Item, len(page.Items))
		for i, item := range page.Items {
			items[i].Item = item
		}
		if !request.Skim {
			r.values.Add(int64(len(items)))
		} else if act := r.afterOmitting.Swap(nil); act != nil {
			(*act)()
		}
		return yield(cache.Page{Revision: page.Revision, Items: items, Remaining: page.Remaining})
	})
}

func TestARepeatedListFetchesOnlyTheValuesThatChanged(t *testing.T) {
	for index := range 2 {
		c := newConfigMaps(t, 900, 300)
		form, memo, cacher := c.forms()[index], NewMemo(1<<20, time.Now), &relay{store: c.backend}
		go c.store.Reads().Use(t.Context(), cachetest.Connect(t, cacher), hclog.NewNullLogger())
		inUse := func(context.Context) (bool, error) {
			_, err := c.list(memo, c.forms()[index], 1)
			return cacher.values.Load() > 0, err
		}
		if err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, inUse); err != nil {
			t.Fatal(err)
		}
		valuesOfList := func(limit int64, meanwhile func()) int64 {
			t.Helper()
			want, _ := c.list(NewMemo(0, time.Now), c.forms()[index], limit)
			cacher.values.Store(0)
			cacher.afterOmitting.Store(&meanwhile)
			if got, err := c.list(memo, form, limit); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%s: the list with omitted values differs: %v", form.MediaType(), err)
			}
			return cacher.values.Load()
		}
		if first, repeated := valuesOfList(0, func() {}), valuesOfList(0, func() {}); first != 900 || repeated != 0 {
			t.Errorf("a list fetched %d values, and %d when repeated", first, repeated)
		}
		c.put(t, "map-010", "second")
		if got := valuesOfList(0, func() { c.put(t, "map-010", "after the list's revision") }); got != 1 {
			t.Errorf("after one write, the list fetched %d values", got)
		}
		if got := valuesOfList(20, func() {}); got != 20 {
			t.Errorf("a short list of 20 fetched %d values", got)
		}
		c.put(t, "map-700", "second")
		valuesOfList(0, func() { cacher.down.Store(true) })
	}
}
