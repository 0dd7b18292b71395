package store

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

func listKeys(t *testing.T, c *Collection, query Query) ([]string, metav1.ListMeta, error) {
	listing, err := c.List(query)
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	var keys []string
	metadata, err := listing.Scan(t.Context(), func(entry Entry) error {
		keys = append(keys, strings.TrimPrefix(entry.Key, c.prefix))
		return nil
	})
	return keys, metadata, err
}

func fourThings(t *testing.T, backend storage.Store) *Collection {
	c := things(backend)
	red := map[string]string{"colour": "red"}
	putThing(t, c, "a", "1", red)
	putThing(t, c, "a", "2", nil)
	putThing(t, c, "a", "3", red)
	putThing(t, c, "ab", "1", red)
	return c
}

func TestPagesOfAnySizeJoinToTheListAsItWas(t *testing.T) {
	for _, test := range []struct {
		selector Selector
		want     []string
	}{
		{Selector{}, []string{"a/1", "a/2", "a/3", "ab/1"}},
		{Selector{Namespace: "a"}, []string{"a/1", "a/2", "a/3"}},
		{Selector{Labels: labels.SelectorFromSet(labels.Set{"colour": "red"})}, []string{"a/1", "a/3", "ab/1"}},
		{Selector{Fields: fields.ParseSelectorOrDie("metadata.name=1")}, []string{"a/1", "ab/1"}},
		{Selector{Fields: fields.ParseSelectorOrDie("metadata.namespace=a,metadata.name!=2")}, []string{"a/1", "a/3"}},
		{Selector{Namespace: "a", Fields: fields.ParseSelectorOrDie("metadata.namespace=ab")}, nil},
		{Selector{Namespace: "a", Fields: fields.ParseSelectorOrDie("metadata.name=1,metadata.name=2")}, nil},
	} {
		for limit := range int64(5) {
			c := fourThings(t, memory.New())
			var got []string
			for query := (Query{Selector: test.selector, Limit: limit}); ; {
				keys, metadata, err := listKeys(t, c, query)
				if err != nil {
					t.Fatal(err)
				}
				putThing(t, c, "a", "later", map[string]string{"colour": "red"})
				if got, query.Continue = append(got, keys...), metadata.Continue; query.Continue == "" {
					break
				}
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("%+v by %d: got %q, want %q", test.selector, limit, got, test.want)
			}
		}
	}
}

func TestExpiredTokenOffersOneThatGoesOn(t *testing.T) {
	backend := memory.New()
	c := fourThings(t, backend)
	_, first, _ := listKeys(t, c, Query{Limit: 3})
	putThing(t, c, "b", "1", nil)
	if err := backend.Compact(t.Context(), 6); err != nil {
		t.Fatal(err)
	}
	_, _, err := listKeys(t, c, Query{Continue: first.Continue})
	var expired *apierrors.StatusError
	if !errors.As(err, &expired) || !apierrors.IsResourceExpired(err) {
		t.Fatalf("got %v, want 410", err)
	}
	keys, _, err := listKeys(t, c, Query{Continue: expired.ErrStatus.Continue})
	if err != nil || !slices.Equal(keys, []string{"ab/1", "b/1"}) {
		t.Errorf("got %q, %v", keys, err)
	}
}

func TestFutureRevisionIsAwaitedThenRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := fourThings(t, memory.New())
		_, _, err := listKeys(t, c, Query{ResourceVersion: "6", Match: metav1.ResourceVersionMatchNotOlderThan})
		if !apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
			t.Errorf("got %v", err)
		}
		go func() {
			synctest.Wait()
			putThing(t, c, "b", "1", nil)
		}()
		keys, _, err := listKeys(t, c, Query{ResourceVersion: "6", Match: metav1.ResourceVersionMatchExact})
		if err != nil || len(keys) != 5 {
			t.Errorf("got %q, %v", keys, err)
		}
	})
}

func FuzzContinueTokenStaysInItsNamespace(f *testing.F) {
	for _, start := range []string{"1\x00", "../ab/1", "/", "", "\xff\xff"} {
		f.Add(encodeToken(start, 5))
	}
	f.Add("not a token")
	f.Fuzz(func(t *testing.T, text string) {
		keys, _, err := listKeys(t, fourThings(t, memory.New()), Query{
			Selector: Selector{Namespace: "a"}, Continue: text,
		})
		if slices.Contains(keys, "ab/1") {
			t.Errorf("token %q reached another namespace (error %v)", text, err)
		}
	})
}
