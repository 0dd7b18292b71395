package resource

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// twin keeps every event and a whole copy of every revision.
type twin struct {
	events []record
	states []map[string]storage.Item
}

func (n *twin) present() int64 { return int64(len(n.states) - 1) }

// floor is the lowest from which the events fit both bounds.
func (n *twin) floor(now time.Time, duration time.Duration, budget int64) int64 {
	for _, event := range slices.Backward(n.events) {
		if budget -= event.size(); budget < 0 || now.Sub(event.seen) > duration {
			return event.Revision
		}
	}
	return 0
}

func labelled(value string) []byte { return []byte(`{"metadata":{"labels":{"app":"` + value + `"}}}`) }

func byLabel(key, value string) cache.RangeRequest {
	return cache.RangeRequest{Labels: []cache.LabelRequirement{{Key: key, Values: []string{value}}}}
}

func read(t *testing.T, snapshot *Snapshot) (items []storage.Item) {
	if err := snapshot.Read(func(page cache.Page) error {
		for _, item := range page.Items {
			items = append(items, item.Item)
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return items
}

func TestAgreesWithNaiveTwin(t *testing.T) {
	const duration, budget = 10 * time.Second, 2500
	for seed := range uint64(20) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Unix(0, 0)
		r, n := New(NewWindow(0, duration, budget)), &twin{states: []map[string]storage.Item{{}}}
		checkEarlier := func() {}
		for range 200 {
			now = now.Add(time.Duration(random.IntN(3000)) * time.Millisecond)
			state, revision := maps.Clone(n.states[n.present()]), n.present()+1
			// Some revisions hold more events than the budget does.
			for _, name := range random.Perm(60)[:[]int{1, 1, 1, 1, 1, 3, 3, 20}[random.IntN(8)]] {
				key := fmt.Sprint(name)
				event := storage.Event{
					Key: key, Revision: revision, Previous: state[key].Value, PreviousRevision: state[key].Revision,
				}
				if event.Deleted = event.PreviousRevision != 0 && random.IntN(3) == 0; event.Deleted {
					delete(state, key)
				} else {
					if event.Value = labelled(fmt.Sprint(random.IntN(3))); random.IntN(100) == 0 {
						event.Value = []byte("damaged")
					}
					state[key] = storage.Item{Key: key, Value: event.Value, Revision: revision}
				}
				r.Apply(event, now)
				n.events = append(n.events, record{event, now})
			}
			n.states = append(n.states, state)
			if want := n.floor(now, duration, budget); r.Floor() != want {
				t.Fatalf("seed %d: the floor is %d, want %d", seed, r.Floor(), want)
			}

			past := r.Floor() + random.Int64N(revision-r.Floor()+1)
			var events []storage.Event
			for _, event := range n.events {
				if event.Revision > past && event.Key < "4" {
					events = append(events, event.Event)
				}
			}
			got := r.Read(storage.Span{End: "4"}, past, revision)
			if fmt.Sprint(got.Events) != fmt.Sprint(events) || got.Revision != revision {
				t.Fatalf("seed %d: after %d got %v, want %v", seed, past, got, events)
			}

			// A snapshot is read only after the next revision, which must not show in it.
			checkEarlier()
			snapshot := r.Snapshot(byLabel("app", "1"), past)
			checkEarlier = func() {
				want := slices.SortedFunc(maps.Values(n.states[past]), func(a, b storage.Item) int {
					return strings.Compare(a.Key, b.Key)
				})
				want = slices.DeleteFunc(want, func(item storage.Item) bool {
					return !strings.ContainsAny(string(item.Value), "1g")
				})
				if got := read(t, snapshot); fmt.Sprint(got) != fmt.Sprint(want) {
					t.Fatalf("seed %d: at %d got %v, want %v", seed, past, got, want)
				}
			}
		}
	}
}

func TestEqualityVisitsOnlyItsMatches(t *testing.T) {
	r := New(NewWindow(1, time.Minute, 1<<20))
	for i := range 1000 {
		r.Load(storage.Item{Key: fmt.Sprint(i), Value: labelled(fmt.Sprint(i % 100)), Revision: 1})
	}
	for i := range 3 * maxIndexes {
		r.Snapshot(byLabel(fmt.Sprint("unused", i), "x"), 1)
	}
	byField := cache.RangeRequest{
		Fields: []cache.FieldRequirement{{Path: cache.Path{Names: []string{"metadata", "labels", "app"}}, Value: "7"}},
	}
	for _, request := range []cache.RangeRequest{byLabel("app", "7"), byField} {
		snapshot := r.Snapshot(request, 1)
		visited := snapshot.candidates.count(snapshot.term, request.Span)
		if visited != 10 || len(read(t, snapshot)) != 10 {
			t.Errorf("%+v visits %d objects, want its 10 matches", request, visited)
		}
	}
	if len(r.labels) > maxIndexes {
		t.Errorf("there are %d label indexes", len(r.labels))
	}
}

func TestARequestBuildsOneIndexAtMostAndOnlyIfItPays(t *testing.T) {
	r := New(NewWindow(1, time.Minute, 1<<20))
	for i := range 1000 {
		r.Load(storage.Item{Key: fmt.Sprintf("%03d", i), Value: labelled(fmt.Sprint(i % 100)), Revision: 1})
	}
	var many cache.RangeRequest
	for i := range 5000 {
		many.Labels = append(many.Labels, byLabel(fmt.Sprint("key", i), "x").Labels...)
	}
	narrow := byLabel("app", "7")
	narrow.Span = storage.Span{End: "050"}
	for i, c := range []struct {
		request        cache.RangeRequest
		items, indexes int
	}{
		{narrow, 1, 0},
		{byLabel("app", "7"), 10, 1},
		{cache.RangeRequest{Labels: slices.Concat(many.Labels, narrow.Labels)}, 0, 1},
		{many, 0, 2},
		{many, 0, 2},
	} {
		if items := read(t, r.Snapshot(c.request, 1)); len(items) != c.items || len(r.labels) != c.indexes {
			t.Errorf("request %d gave %d items and left %d indexes, want %d and %d",
				i, len(items), len(r.labels), c.items, c.indexes)
		}
	}
}

func TestBatchesEndBetweenRevisions(t *testing.T) {
	w := NewWindow(1, time.Minute, 1<<30)
	for i := range 6 {
		w.Append(storage.Event{
			Key: fmt.Sprint(i), Revision: int64(2 + i/3), Value: make([]byte, messageBytes),
		}, time.Time{})
	}
	if batch := w.Read(storage.Span{}, 1, 9); len(batch.Events) != 3 || batch.Revision != 2 {
		t.Errorf("got %d events up to revision %d, want 3 up to 2", len(batch.Events), batch.Revision)
	}
}
