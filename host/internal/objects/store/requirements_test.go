package store

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

// onePage is a cache that answers every range alike.
type onePage struct {
	cache.Cache
	items []cache.Item
}

func (onePage) Revision(context.Context) (int64, error) { return 1, nil }

func (c onePage) Range(_ context.Context, _ cache.RangeRequest, yield func(cache.Page) error) error {
	return yield(cache.Page{Revision: 1, Items: c.items})
}

func TestOnlyWhatTheCacheLeftUndecidedIsDecoded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := things(memory.New())
		item := func(name, value string, undecided bool) cache.Item {
			return cache.Item{
				Item: storage.Item{Key: c.prefix + name, Value: []byte(value), Revision: 1}, Undecided: undecided,
			}
		}
		go c.backend.Use(t.Context(), onePage{items: []cache.Item{
			item("a/decided", "decoding this would fail", false),
			item("a/other", `{}`, true),
			item("a/red", `{"metadata":{"labels":{"colour":"red"}}}`, true),
		}}, hclog.NewNullLogger())
		time.Sleep(time.Second)
		keys, _, err := listKeys(t, c, Query{
			Selector: Selector{Labels: labels.SelectorFromSet(labels.Set{"colour": "red"})},
		})
		if err != nil || !slices.Equal(keys, []string{"a/decided", "a/red"}) {
			t.Errorf("got %q, %v", keys, err)
		}
	})
}
