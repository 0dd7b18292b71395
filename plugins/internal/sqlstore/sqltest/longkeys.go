package sqltest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

// noise is text that PostgreSQL can't compress to fit an index.
func noise(size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content) // never fails
	return string(content)
}

// aroundTheHead returns keys on both sides of 2,048 bytes, many of which agree that far.
func aroundTheHead() []string {
	keys := []string{"a", "z"}
	for _, head := range []string{noise(2048), noise(2047) + "\xff", strings.Repeat("\xff", 2048)} {
		keys = append(keys, head[:2047])
		for _, rest := range []string{"", "\x00", "\x00\x00", "a", "ab", "b", noise(3000), strings.Repeat("\xff", 40)} {
			keys = append(keys, head+rest)
		}
	}
	return keys
}

func brief(key string) string { return fmt.Sprintf("%d:%q", len(key), key[max(len(key)-3, 0):]) }

// listed describes all that a range returns.
func listed(t *testing.T, store storage.Store, request storage.RangeRequest) (keys, facts []string) {
	t.Helper()
	var remaining int64
	Must(t, store.Range(t.Context(), request, func(page storage.Page) error {
		for _, item := range page.Items {
			keys = append(keys, item.Key)
			facts = append(facts, fmt.Sprint(brief(item.Key), " ", item.Revision, " ", len(item.Value)))
		}
		remaining = page.Remaining
		return nil
	}))
	return keys, append(facts, fmt.Sprint(remaining, " more"))
}

func watched(t *testing.T, store storage.Store, span storage.Span, after, upTo int64) (keys, facts []string) {
	t.Helper()
	watcher, err := store.Watch(t.Context(), storage.WatchRequest{Span: span, After: after})
	Must(t, err)
	defer watcher.Close()
	for watcher.RequestProgress(upTo); after < upTo; {
		batch, err := watcher.Next()
		Must(t, err)
		for _, event := range batch.Events {
			keys = append(keys, event.Key)
			facts = append(facts, fmt.Sprint(brief(event.Key), " ", event.Revision, event.Deleted, len(event.Previous)))
		}
		after = batch.Revision
	}
	return keys, facts
}

// The store in memory, which compares whole keys, is the model.
func longKeys(t *testing.T, database sqlstore.Database) {
	random, keys := rand.New(rand.NewPCG(1, 2)), aroundTheHead()
	pick := func() string { return keys[random.IntN(len(keys))] }
	model, writer := memory.New(), open(t, database)
	for i := range 150 {
		current, guard := Get(t, model, pick()), Get(t, model, pick())
		write := storage.Write{Key: current.Key, IfRevision: current.Revision}
		if guard.Key != write.Key {
			write.Guard = storage.Guard{Key: guard.Key, Revision: guard.Revision}
		}
		if write.Delete = current.Revision > 0 && i%4 == 0; !write.Delete {
			write.Value = make([]byte, i)
		}
		want, err := model.Commit(t.Context(), write)
		Must(t, err)
		got, err := writer.Commit(t.Context(), write)
		if err != nil || !got.Committed || got.Revision != want.Revision {
			t.Fatalf("writing %s gave %+v, %v, want %+v", brief(write.Key), got, err, want)
		}
	}
	const compacted = 50
	Must(t, writer.Compact(t.Context(), compacted))
	store, last := open(t, database), revisionOf(t, model) // This one has no events in memory.
	for _, key := range keys {
		if got, want := Get(t, store, key).Revision, Get(t, model, key).Revision; got != want {
			t.Errorf("%s has revision %d, want %d", brief(key), got, want)
		}
	}
	for i := range 300 {
		one, other := pick(), pick()
		span := []storage.Span{
			{}, {Start: one}, {End: one}, {Start: min(one, other), End: max(one, other) + "\x00"},
			storage.Prefix(one), storage.Single(one),
		}[i%6]
		request := storage.RangeRequest{
			Span: span, Revision: compacted + random.Int64N(last-compacted+1), Limit: random.Int64N(12),
		}
		ask := func(store storage.Store) (keys, facts []string) {
			if i%5 == 0 {
				return watched(t, store, span, request.Revision, last)
			}
			return listed(t, store, request)
		}
		gotKeys, got := ask(store)
		if wantKeys, want := ask(model); !slices.Equal(gotKeys, wantKeys) || !slices.Equal(got, want) {
			t.Fatalf("question %d, from %s to %s at %d with limit %d:\ngot  %q\nwant %q",
				i, brief(span.Start), brief(span.End), request.Revision, request.Limit, got, want)
		}
	}
}

func aTieFillsPages(t *testing.T, database sqlstore.Database) {
	store, want := open(t, database), []string{}
	for i := range 12 {
		want = append(want, fmt.Sprintf("%s%02d", noise(200<<10), i))
		Create(t, store, want[i])
	}
	if got, facts := listed(t, store, storage.RangeRequest{}); !slices.Equal(got, want) {
		t.Errorf("the range gave %q", facts)
	}
}

func aLongKeyExpires(t *testing.T, database sqlstore.Database) {
	store, key := open(t, database), noise(5000)
	kept, err := store.Commit(t.Context(), storage.Write{Key: key + "kept", TTL: time.Hour})
	Must(t, err)
	if left, err := store.TimeToLive(t.Context(), key+"kept"); err != nil || left < time.Minute {
		t.Errorf("the key has %s to live (%v)", left, err)
	}
	_, err = store.Commit(t.Context(), storage.Write{Key: key, TTL: time.Millisecond})
	Must(t, err)
	batch, err := Follow(t, store, kept.Revision+1).Next()
	if Must(t, err); len(batch.Events) != 1 || !batch.Events[0].Deleted || batch.Events[0].Key != key {
		t.Fatalf("the next %d events are not the key's removal", len(batch.Events))
	}
	Must(t, store.Compact(t.Context(), batch.Revision))
	if rows := Number(t, database, `SELECT count(*) FROM bulkhead_keys`); rows != 1 {
		t.Errorf("after a compaction there are %d rows of keys, want 1", rows)
	}
}

func aLongKeyIsRenewed(t *testing.T, database sqlstore.Database) {
	rewind, env, key := save(t, database), Env(t), noise(5000)
	first := openHost(t, database, env)
	lost := Create(t, first, "lost")
	first.Close()
	rewind()
	unaware := open(t, database)
	Create(t, unaware, key)
	unaware.Close()
	second := openHost(t, database, env)
	keys, facts := listed(t, second, storage.RangeRequest{})
	if !slices.Equal(keys, []string{key}) || Get(t, second, key).Revision <= lost {
		t.Errorf("after a rewind from %d the range gave %q", lost, facts)
	}
}
