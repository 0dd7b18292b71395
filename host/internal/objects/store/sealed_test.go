package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing/sealingtest"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

var oldKey, newKey = sealingtest.Provider("aescbc", "old", "1"), sealingtest.Provider("aesgcm", "new", "2")

func sealedThings(t *testing.T, backend storage.Store, providers ...string) *Collection {
	options := Options{Backend: backend, Prefix: "/registry", Sealer: sealingtest.New(t, backend, nil), Logger: hclog.NewNullLogger()}
	c := New(options).Collection(things(backend).Kind())
	useProviders(t, c, providers...)
	return c
}

func useProviders(t *testing.T, c *Collection, providers ...string) {
	c.sealer.Use(sealingtest.Start(t, sealingtest.File(t, "things", providers...)))
}

func TestAnEqualObjectIsRewrittenOnlyIfItIsStale(t *testing.T) {
	backend := memory.New()
	version := putThing(t, things(backend), "n", "a", nil).ResourceVersion
	c := sealedThings(t, backend, sealingtest.Identity)
	for _, providers := range [][]string{{oldKey, sealingtest.Identity}, {newKey, oldKey}, {sealingtest.Identity, newKey}} {
		useProviders(t, c, providers...)
		first, second := putThing(t, c, "n", "a", nil).ResourceVersion, putThing(t, c, "n", "a", nil).ResourceVersion
		if first == version || second != first {
			t.Errorf("under %.9s the versions are %s, %s and %s", providers[0], version, first, second)
		}
		version = first
	}
}

func TestAClosedValueIsNeitherAbsentNorDeletable(t *testing.T) {
	c := sealedThings(t, memory.New(), oldKey)
	putThing(t, c, "n", "a", nil)
	useProviders(t, c, newKey)
	target := Target{Namespace: "n", Name: "a"}
	_, removal := c.Write(t.Context(), target, func(context.Context, runtime.Object) (Change, error) { return Change{Remove: true}, nil })
	_, listing := namesOf(t, c, Query{Selector: Selector{Labels: labels.SelectorFromSet(labels.Set{"x": "y"})}}, false)
	for _, err := range []error{removal, listing, c.RemoveUnreadable(t.Context(), target)} {
		if !apierrors.IsServiceUnavailable(err) || !strings.Contains(err.Error(), "aescbc:old") {
			t.Errorf("got %v, want 503 with the key's name", err)
		}
	}
	if !apierrors.IsResourceExpired(InHistory(removal)) {
		t.Errorf("a watch is told %v", InHistory(removal))
	}
	c.sealer.Use(sealingtest.Start(t, "", "aescbc:old"))
	if err := c.RemoveUnreadable(t.Context(), target); err != nil {
		t.Errorf("with the key given up: %v", err)
	}
}

func TestTheLimitCountsTheSealButGrowthDoesNot(t *testing.T) {
	const key = "/registry/things/n/a"
	backend := memory.New()
	write := func(c *Collection, name string, size int) error {
		_, err := c.Write(t.Context(), Target{Namespace: "n", Name: name}, func(context.Context, runtime.Object) (Change, error) {
			return Change{Object: &thing{ObjectMeta: metav1.ObjectMeta{GenerateName: strings.Repeat("x", size)}}}, nil
		})
		return err
	}
	largest := maxObjectBytes - keyCopies*len(key) - len(`{"metadata":{"generateName":""}}`)
	sealed := sealedThings(t, backend, newKey, sealingtest.Identity)
	if err := errors.Join(write(things(backend), "a", largest), write(sealed, "a", largest)); err != nil {
		t.Errorf("the largest object can't be sealed: %v", err)
	}
	if err := write(sealed, "b", largest); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a new object that the seal takes over the limit gives %v", err)
	}
}

// skimming is a cache that judges nothing, and counts the values that it gives.
type skimming struct {
	storage.Store
	values atomic.Int64
}

func (s *skimming) Get(ctx context.Context, _, key string, _ int64) (storage.Item, int64, error) {
	return s.Store.Get(ctx, key)
}

func (s *skimming) Watch(context.Context, string, storage.WatchRequest) (storage.Watcher, error) {
	return nil, cache.ErrNotHeld
}

func (s *skimming) Range(ctx context.Context, request cache.RangeRequest, yield func(cache.Page) error) error {
	plain := storage.RangeRequest{Span: request.Span, Limit: request.Limit}
	if request.Exact {
		plain.Revision = request.Revision
	}
	return s.Store.Range(ctx, plain, func(page storage.Page) error {
		next := cache.Page{Revision: page.Revision, Remaining: page.Remaining}
		for _, item := range page.Items {
			given := cache.Item{Item: item, Undecided: len(request.Labels) > 0}
			if request.Skim && !given.Undecided {
				given.Value, given.Skimmed = nil, cache.FingerprintOf(item.Value)
			} else {
				s.values.Add(1)
			}
			next.Items = append(next.Items, given)
		}
		return yield(next)
	})
}

// namesOf reads all pages, and ends each with a bar.
func namesOf(t *testing.T, c *Collection, query Query, omit bool) (names []string, _ error) {
	for {
		listing, err := c.List(query)
		if err != nil {
			return nil, err
		}
		if omit {
			listing.OmitValues()
		}
		metadata, err := listing.Scan(t.Context(), func(entry Entry) error {
			if err := listing.Fill(t.Context(), []*Entry{&entry}); err != nil {
				return err
			}
			object, err := c.Object(entry)
			if err == nil {
				names = append(names, fmt.Sprint(object.(*thing).Name, object.(*thing).Labels))
			}
			return err
		})
		if names, query.Continue = append(names, "|"), metadata.Continue; err != nil || query.Continue == "" {
			return names, err
		}
	}
}

func TestSealedListsEqualThoseInTheClear(t *testing.T) {
	backend, random := memory.New(), rand.New(rand.NewPCG(1, 2))
	sealed, plain, cached := sealedThings(t, backend, newKey), things(memory.New()), &skimming{Store: backend}
	go sealed.backend.Use(t.Context(), cached, hclog.NewNullLogger())
	group := func() labels.Set { return labels.Set{"group": fmt.Sprint(random.IntN(8))} }
	for round := range 300 {
		if round == 200 {
			sealed.attributesMemo.budget = 10 * attributesOverhead
		}
		name, set := fmt.Sprint(random.IntN(60)), group()
		putThing(t, sealed, "n", name, set)
		putThing(t, plain, "n", name, set)
		query := Query{Selector: Selector{Labels: labels.SelectorFromSet(group())}, Limit: random.Int64N(4)}
		got, err := namesOf(t, sealed, query, random.IntN(2) == 0)
		if want, _ := namesOf(t, plain, query, false); err != nil || !slices.Equal(got, want) {
			t.Fatalf("round %d, %+v: got %v, %v; want %v", round, query, got, err, want)
		}
		if round == 199 {
			_, _ = namesOf(t, sealed, Query{Selector: query.Selector}, false)
			before := cached.values.Load()
			_, err := namesOf(t, sealed, Query{Selector: Selector{Labels: labels.SelectorFromSet(labels.Set{"no": "ne"})}}, false)
			if moved := cached.values.Load() - before; err != nil || before == 0 || moved != 0 {
				t.Errorf("a list that selects nothing moved %d values, after %d: %v", moved, before, err)
			}
		}
	}
	if memo := sealed.attributesMemo; memo.size > memo.budget || len(memo.entries) > 10 {
		t.Errorf("the memo has %d entries of %d bytes", len(memo.entries), memo.size)
	}
}

func TestAValueThatWasClosedReachesOnlyItsOwnWatchers(t *testing.T) {
	backend := memory.New()
	ahead, behind := sealedThings(t, backend, newKey, oldKey), sealedThings(t, backend, oldKey)
	watches := map[string]*Watch{}
	for _, name := range []string{"early", "late"} {
		w, err := behind.Watch(t.Context(), WatchQuery{Selector: Selector{Labels: labels.SelectorFromSet(labels.Set{"for": name})}})
		if err == nil {
			_, err = w.Start(t.Context(), nil)
		}
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		watches[name] = w
	}
	putThing(t, ahead, "n", "a", labels.Set{"for": "nobody"})
	if _, err := watches["early"].Next(t.Context(), nil); !apierrors.IsResourceExpired(err) {
		t.Fatalf("without the key: %v", err)
	}
	useProviders(t, behind, oldKey, newKey)
	putThing(t, ahead, "n", "b", labels.Set{"for": "late"})
	putThing(t, ahead, "n", "b", nil)
	var got []string
	for len(got) < 2 {
		step, err := watches["late"].Next(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, change := range step.Changes {
			got = append(got, fmt.Sprint(change.Type, change.Object.Key))
		}
	}
	if want := []string{fmt.Sprint(apiwatch.Added, "/registry/things/n/b"), fmt.Sprint(apiwatch.Deleted, "/registry/things/n/b")}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
