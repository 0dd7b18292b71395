package watch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

const root = "/things/"

// fixture is a feed over a store whose values read "colour,node", and whose streams can be cut.
type fixture struct {
	*memory.Store
	t    *testing.T
	feed *Feed

	mu      sync.Mutex
	streams []storage.Watcher
	down    bool
	opened  atomic.Int64
	// log is every write, for the naive model.
	log []storage.Event
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Store: memory.New(), t: t}
	f.feed = NewFeed(Options{Source: f, Span: storage.Prefix(root), Describe: describe, Logger: hclog.NewNullLogger()})
	return f
}

func describe(item storage.Item) (Attributes, error) {
	colour, node, ok := strings.Cut(string(item.Value), ",")
	if !ok {
		return Attributes{}, errors.New("unreadable")
	}
	return Attributes{Labels: labels.Set{"colour": colour}, Fields: fields.Set{"node": node}}, nil
}

func (f *fixture) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.down {
		return nil, storage.ErrUnavailable
	}
	f.opened.Add(1)
	watcher, err := f.Store.Watch(ctx, request)
	f.streams = append(f.streams, watcher)
	return watcher, err
}

// cut ends every open stream, and refuses new ones while down is true.
func (f *fixture) cut(down bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, stream := range f.streams {
		stream.Close()
	}
	f.streams, f.down = nil, down
}

// write puts value, or deletes the key if value is empty, and returns the store's revision.
func (f *fixture) write(key, value string) int64 {
	current, revision, _ := f.Get(f.t.Context(), key)
	if value == "" && current.Revision == 0 {
		return revision
	}
	outcome, err := f.Commit(f.t.Context(), storage.Write{
		Key: key, IfRevision: current.Revision, Value: []byte(value), Delete: value == "",
	})
	if err != nil || !outcome.Committed {
		f.t.Fatalf("write of %s: %+v, %v", key, outcome, err)
	}
	f.log = append(f.log, storage.Event{
		Key: key, Revision: outcome.Revision, Value: []byte(value), Previous: current.Value,
	})
	return outcome.Revision
}

func (f *fixture) open(filter Filter, after int64) *Cursor {
	cursor, err := f.feed.Open(f.t.Context(), filter)
	if err != nil {
		f.t.Fatal(err)
	}
	cursor.PlaceAfter(after)
	f.t.Cleanup(cursor.Close)
	return cursor
}

// drain reads until cursor has covered revision.
func drain(t *testing.T, cursor *Cursor, revision int64) ([]string, error) {
	var seen []string
	for {
		wake := make(chan struct{}, 1)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			// The bubble's clock moves only when all else is blocked, so this fires on a quiet cursor.
			if retry.Sleep(ctx, reopenDelay) {
				wake <- struct{}{}
			}
		}()
		step, err := cursor.Next(ctx, wake)
		cancel()
		for _, change := range step.Changes {
			seen = append(seen,
				fmt.Sprintf("%s %s=%s@%d", change.Type, change.Object.Key, change.Object.Value, change.Object.Revision))
		}
		if err != nil || step.Revision >= revision {
			return seen, err
		}
	}
}

// expected is the naive model: every write after a revision, judged on its own.
func (f *fixture) expected(selects func(key, value string) bool, after int64) []string {
	var want []string
	for _, event := range f.log {
		is := len(event.Value) > 0 && selects(event.Key, string(event.Value))
		was := len(event.Previous) > 0 && selects(event.Key, string(event.Previous))
		switch {
		case event.Revision <= after:
		case is && was:
			want = append(want, fmt.Sprintf("MODIFIED %s=%s@%d", event.Key, event.Value, event.Revision))
		case is:
			want = append(want, fmt.Sprintf("ADDED %s=%s@%d", event.Key, event.Value, event.Revision))
		case was:
			want = append(want, fmt.Sprintf("DELETED %s=%s@%d", event.Key, event.Previous, event.Revision))
		}
	}
	return want
}

var selections = []struct {
	filter  Filter
	selects func(key, value string) bool
}{
	{Filter{Prefix: root}, func(key, _ string) bool { return strings.HasPrefix(key, root) }},
	{Filter{Prefix: root + "a/"}, func(key, _ string) bool { return strings.HasPrefix(key, root+"a/") }},
	{Filter{Prefix: root + "a/", Key: root + "a/1"}, func(key, _ string) bool { return key == root+"a/1" }},
	{Filter{Prefix: root, Labels: labels.SelectorFromSet(labels.Set{"colour": "red"})}, func(key, value string) bool {
		return strings.HasPrefix(key, root) && strings.HasPrefix(value, "red,")
	}},
	{Filter{Prefix: root + "ab/", Fields: []Field{{"node", "x", true}}}, func(key, value string) bool {
		return strings.HasPrefix(key, root+"ab/") && strings.HasSuffix(value, ",x")
	}},
	{Filter{Prefix: root, Fields: []Field{{"node", "y", false}}}, func(key, value string) bool {
		return strings.HasPrefix(key, root) && !strings.HasSuffix(value, ",y")
	}},
}

func TestEveryCursorSeesWhatTheModelDoes(t *testing.T) {
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) { compareWithModel(t, seed) })
	}
}

// compareWithModel uses bounds of a few events, so that cursors keep falling behind and catching up.
func compareWithModel(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	f := newFixture(t)
	f.feed.queueBytes, f.feed.recentBytes = random.IntN(6)*eventOverhead, random.IntN(6)*eventOverhead
	type reader struct {
		cursor    *Cursor
		selection int
		after     int64
		seen      []string
	}
	var readers []*reader
	revision := int64(1)
	catchUp := func(r *reader) {
		seen, err := drain(t, r.cursor, revision)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		r.seen = append(r.seen, seen...)
	}
	for range 200 {
		switch roll := random.IntN(20); {
		case roll == 0:
			r := &reader{selection: random.IntN(len(selections)), after: 1 + random.Int64N(revision+3)}
			r.cursor = f.open(selections[r.selection].filter, r.after)
			readers = append(readers, r)
		case roll == 1:
			f.cut(false)
		case roll < 5 && len(readers) > 0:
			catchUp(readers[random.IntN(len(readers))])
		case roll < 8:
			synctest.Wait()
		default:
			revision = f.write(pick(root+"a/", root+"ab/", "/thingsandmore/")+pick("1", "12"),
				pick("", "red,x", "red,y", "blue,x", "blue,"))
		}
	}
	for _, r := range readers {
		catchUp(r)
		if want := f.expected(selections[r.selection].selects, r.after); !slices.Equal(r.seen, want) {
			t.Fatalf("seed %d, selection %d after %d:\n got %q\nwant %q", seed, r.selection, r.after, r.seen, want)
		}
	}
}

func TestStalledCursorHoldsNothingAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		stalled := f.open(Filter{Prefix: root}, 1)
		_, _ = drain(t, stalled, 1)
		var revision int64
		for i := range 20 {
			revision = f.write(fmt.Sprint(root, "a/", i), strings.Repeat("x", 1<<20))
		}
		synctest.Wait()
		if stalled.attached || stalled.queueSize != 0 {
			t.Errorf("the stalled cursor still holds %d bytes", stalled.queueSize)
		}
		if seen, err := drain(t, stalled, revision); err != nil || len(seen) != 20 {
			t.Errorf("saw %d of 20 events: %v", len(seen), err)
		}
	})
}

func TestCursorsShareOneStreamAcrossAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		var cursors []*Cursor
		for range 10 {
			cursor := f.open(Filter{Prefix: root}, 1)
			_, _ = drain(t, cursor, 1)
			cursors = append(cursors, cursor)
		}
		f.cut(false)
		revision := f.write(root+"a/1", "red,x")
		for _, cursor := range cursors {
			if seen, _ := drain(t, cursor, revision); len(seen) != 1 {
				t.Fatalf("saw %q", seen)
			}
		}
		if opened := f.opened.Load(); opened != 2 {
			t.Errorf("the source was opened %d times, want once before the failure and once after", opened)
		}
	})
}

func TestOnlyCompactedHistoryEndsACursor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		behind := f.open(Filter{Prefix: root}, 1)
		_, _ = drain(t, behind, 1)
		f.cut(true)
		compacted := f.write(root+"a/1", "red,x")
		if err := f.Compact(t.Context(), compacted); err != nil {
			t.Fatal(err)
		}
		ahead := f.open(Filter{Prefix: root}, compacted)
		revision := f.write(root+"a/2", "red,x")
		f.cut(false)

		if _, err := drain(t, behind, revision); !errors.Is(err, storage.ErrCompacted) {
			t.Errorf("the cursor that needs compacted history got %v", err)
		}
		seen, err := drain(t, ahead, revision)
		if err != nil || !slices.Equal(seen, []string{"ADDED /things/a/2=red,x@3"}) {
			t.Errorf("the cursor that does not got %q, %v", seen, err)
		}
	})
}

func TestStorageThatGoesBackInTimeEndsItsCursors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		old := f.open(Filter{Prefix: root}, 1)
		f.write(root+"a/1", "red,x")
		_, _ = drain(t, old, f.write(root+"a/2", "red,x"))
		synctest.Wait()
		f.Store = memory.New()
		f.cut(false)
		if _, err := old.Next(t.Context(), nil); !errors.Is(err, storage.ErrCompacted) {
			t.Errorf("the old cursor got %v", err)
		}
		fresh := f.open(Filter{Prefix: root}, 1)
		seen, err := drain(t, fresh, f.write(root+"a/3", "red,x"))
		if err != nil || !slices.Equal(seen, []string{"ADDED /things/a/3=red,x@2"}) {
			t.Errorf("a new cursor got %q, %v", seen, err)
		}
	})
}

func TestUnreadableValueReachesSelectiveCursors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		cursor := f.open(Filter{Prefix: root, Fields: []Field{{"node", "x", true}}}, 1)
		_, _ = drain(t, cursor, 1)
		seen, _ := drain(t, cursor, f.write(root+"a/1", "rubbish"))
		if !slices.Equal(seen, []string{"ADDED /things/a/1=rubbish@2"}) {
			t.Errorf("saw %q", seen)
		}
	})
}

type countingEncoder struct{ calls int }

func (e *countingEncoder) Encode(item storage.Item) ([]byte, error) {
	e.calls++
	return item.Value, nil
}

func TestEventIsEncodedOncePerRepresentation(t *testing.T) {
	version := &Version{Item: storage.Item{Value: []byte("v")}}
	first, second := &countingEncoder{}, &countingEncoder{}
	for _, encoder := range []*countingEncoder{first, second, first, second} {
		if data, err := version.Encoded(encoder); err != nil || string(data) != "v" {
			t.Fatalf("got %q, %v", data, err)
		}
	}
	if first.calls != 1 || second.calls != 1 {
		t.Errorf("encoded %d and %d times", first.calls, second.calls)
	}
}
