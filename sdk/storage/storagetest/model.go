package storagetest

import (
	"fmt"
	"math/rand/v2"

	"github.com/bulkhead-project/bulkhead/sdk/internal/naivestore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// twins is a store and the model, given the same operations. A store's revisions may have gaps, so
// the model's are translated.
type twins struct {
	tested, model *session
	random        *rand.Rand
	// revisions holds the store's revision for each of the model's, and 0 for 0.
	revisions []int64
	compacted int64 // in the model's terms
}

func agreesWithModel(s *session) {
	const steps, watchers = 600, 6
	t := &twins{
		tested: s, model: &session{T: s.T, ctx: s.ctx, store: naivestore.New(1)},
		random: rand.New(rand.NewPCG(1, 2)), revisions: []int64{0, s.revision()}, compacted: 1,
	}
	for step := 1; step <= steps; step++ {
		what := fmt.Sprint("step ", step)
		switch {
		case step%(steps/watchers) == 0:
			t.watch(what)
		case step%170 == 0:
			t.compacted = t.readable()
			s.must(s.store.Compact(s.ctx, t.revisions[t.compacted]))
		case t.random.IntN(3) == 0:
			t.read(what)
		default:
			t.commit(what)
		}
	}
}

func (t *twins) latest() int64 { return int64(len(t.revisions) - 1) }

func (t *twins) readable() int64 { return t.compacted + t.random.Int64N(t.latest()-t.compacted+1) }

func (t *twins) key() string { return awkwardKeys[t.random.IntN(len(awkwardKeys))] }

func (t *twins) span() storage.Span {
	a, b := t.key(), t.key()
	spans := []storage.Span{everything, storage.Prefix(a), {Start: a}, {Start: min(a, b), End: max(a, b)}}
	return spans[t.random.IntN(len(spans))]
}

// expectation is usually the key's true revision.
func (t *twins) expectation(key string) int64 {
	if t.random.IntN(5) == 0 {
		return t.random.Int64N(t.latest() + 1)
	}
	return t.model.get(key).Revision
}

func (t *twins) translate(items ...storage.Item) []storage.Item {
	for i := range items {
		items[i].Revision = t.revisions[items[i].Revision]
	}
	return items
}

func (t *twins) commit(what string) {
	write := storage.Write{Key: t.key()}
	write.IfRevision = t.expectation(write.Key)
	write.Delete = write.IfRevision > 0 && t.random.IntN(3) == 0
	if !write.Delete {
		write.Value = []byte(what)
	}
	if guard := t.key(); guard != write.Key && t.random.IntN(3) == 0 {
		write.Guard = storage.Guard{Key: guard, Revision: t.expectation(guard)}
	}
	want := t.model.try(write)
	write.IfRevision, write.Guard.Revision = t.revisions[write.IfRevision], t.revisions[write.Guard.Revision]
	got := t.tested.try(write)
	if want.Committed {
		t.revisions = append(t.revisions, max(got.Revision, t.revisions[t.latest()]+1))
	}
	if got.Committed != want.Committed || got.GuardFailed != want.GuardFailed ||
		got.Revision != t.revisions[want.Revision] {
		t.tested.Fatalf("%s: %+v gave %+v, and the model %+v", what, write, got, want)
	}
	t.tested.wantItems(what, []storage.Item{got.Current}, t.translate(want.Current)...)
	t.tested.wantStored(t.translate(t.model.get(write.Key))[0])
}

func (t *twins) read(what string) {
	request := storage.RangeRequest{
		Span: t.span(), Revision: t.readable() * t.random.Int64N(2), Limit: t.random.Int64N(6),
	}
	want := t.model.read(request)
	request.Revision = t.revisions[request.Revision]
	got := t.tested.read(request)
	t.tested.wantItems(what, got.Items, t.translate(want.Items...)...)
	if got.Remaining != want.Remaining || got.Revision != t.revisions[want.Revision] {
		t.tested.Fatalf("%s: %d remain at revision %d, want %d at %d",
			what, got.Remaining, got.Revision, want.Remaining, t.revisions[want.Revision])
	}
}

func (t *twins) watch(what string) {
	span, after := t.span(), t.readable()
	want := t.model.watch(span, after).until(t.latest())
	for i := range want {
		want[i].Revision = t.revisions[want[i].Revision]
		want[i].PreviousRevision = t.revisions[want[i].PreviousRevision]
	}
	t.tested.wantEvents(what, t.tested.watch(span, t.revisions[after]).until(t.revisions[t.latest()]), want...)
}
