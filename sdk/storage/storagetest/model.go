package storagetest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// model is the contract in its plainest form: a log of events, replayed for every read. It makes random
// requests of the store, and takes nothing from it but the numbers of revisions, which may have gaps.
type model struct {
	*session
	random *rand.Rand
	log    []storage.Event
	// revisions holds 0, and then each revision that the store has had. Those before oldest are compacted.
	revisions []int64
	oldest    int
}

func agreesWithModel(s *session) {
	const steps, watchers = 600, 6
	m := &model{session: s, random: rand.New(rand.NewPCG(1, 2)), revisions: []int64{0, s.revision()}, oldest: 1}
	for step := 1; step <= steps; step++ {
		what := fmt.Sprint("step ", step)
		switch {
		case step%(steps/watchers) == 0:
			m.checkWatch(what)
		case step%170 == 0:
			m.oldest += m.random.IntN(len(m.revisions) - m.oldest)
			s.Must(s.store.Compact(s.Ctx, m.revisions[m.oldest]))
		case m.random.IntN(3) == 0:
			m.checkRange(what)
		default:
			m.checkCommit(what)
		}
	}
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) latest() int64   { return m.revisions[len(m.revisions)-1] }
func (m *model) readable() int64 { return pick(m, m.revisions[m.oldest:]...) }
func (m *model) key() string     { return pick(m, awkwardKeys...) }

func (m *model) span() storage.Span {
	a, b := m.key(), m.key()
	between := storage.Span{Start: min(a, b), End: max(a, b)}
	return pick(m, everything, storage.Prefix(a), storage.Span{Start: a}, between)
}

func (m *model) at(key string, revision int64) storage.Item {
	item := storage.Item{Key: key}
	for _, event := range m.log {
		switch {
		case event.Key != key || event.Revision > revision:
		case event.Deleted:
			item = storage.Item{Key: key}
		default:
			item = storage.Item{Key: key, Value: event.Value, Revision: event.Revision}
		}
	}
	return item
}

func (m *model) current(key string) storage.Item { return m.at(key, m.latest()) }

// expectation is usually the key's true revision.
func (m *model) expectation(key string) int64 {
	if m.random.IntN(5) == 0 {
		return pick(m, m.revisions...)
	}
	return m.current(key).Revision
}

func (m *model) checkCommit(what string) {
	old := m.current(m.key())
	write := storage.Write{Key: old.Key, IfRevision: m.expectation(old.Key)}
	write.Delete = write.IfRevision > 0 && m.random.IntN(3) == 0
	if !write.Delete {
		write.Value = []byte(what)
	}
	if guard := m.key(); guard != write.Key && m.random.IntN(3) == 0 {
		write.Guard = storage.Guard{Key: guard, Revision: m.expectation(guard)}
	}
	guardFailed := m.current(write.Guard.Key).Revision != write.Guard.Revision
	if guardFailed || old.Revision != write.IfRevision {
		m.wantRefused(what, write, old, guardFailed)
		if got := m.revision(); got != m.latest() {
			m.Fatalf("%s: the store is at revision %d, want %d", what, got, m.latest())
		}
		return
	}
	got := m.try(write)
	if !got.Committed || got.GuardFailed || got.Revision <= m.latest() {
		m.Fatalf("%s: %+v gave %+v, want a commit after revision %d", what, write, got, m.latest())
	}
	m.wantItems(what, []storage.Item{got.Current}, storage.Item{})
	event := deleted(old, got.Revision)
	event.Deleted, event.Value = write.Delete, write.Value
	m.log, m.revisions = append(m.log, event), append(m.revisions, got.Revision)
	m.wantStored(m.current(write.Key))
}

func (m *model) checkRange(what string) {
	request := storage.RangeRequest{Span: m.span(), Revision: pick(m, 0, m.readable()), Limit: m.random.Int64N(6)}
	want := storage.Page{Revision: cmp.Or(request.Revision, m.latest())}
	for _, key := range awkwardKeys {
		item := m.at(key, want.Revision)
		switch {
		case item.Revision == 0 || !request.Span.Contains(key):
		case request.Limit > 0 && int64(len(want.Items)) == request.Limit:
			want.Remaining++
		default:
			want.Items = append(want.Items, item)
		}
	}
	got := m.read(request)
	m.wantItems(what, got.Items, want.Items...)
	if got.Remaining != want.Remaining || got.Revision != want.Revision {
		m.Fatalf("%s: %d remain at revision %d, want %d at %d",
			what, got.Remaining, got.Revision, want.Remaining, want.Revision)
	}
}

func (m *model) checkWatch(what string) {
	span, after := m.span(), m.readable()
	want := slices.DeleteFunc(slices.Clone(m.log), func(event storage.Event) bool {
		return event.Revision <= after || !span.Contains(event.Key)
	})
	m.wantEvents(what, m.watch(span, after).until(m.latest()), want...)
}
