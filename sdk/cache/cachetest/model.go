package cachetest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/internal/suite"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

var nodeName = cache.Path{Names: []string{"spec", "nodeName"}, Numbers: []int32{2, 10}}

// pod is what selectors see of a value.
type pod struct {
	labels map[string]string
	node   string
}

func (p pod) json() []byte {
	labels, _ := json.Marshal(p.labels) // Strings always encode.
	return fmt.Appendf(nil, `{"metadata":{"labels":%s},"spec":{"nodeName":%q}}`, labels, p.node)
}

func (p pod) protobuf() []byte {
	var metadata []byte
	for key, value := range p.labels {
		metadata = stored.AppendEntry(metadata, stored.LabelsField, key, value)
	}
	message := stored.AppendField(nil, stored.MetadataField, metadata)
	message = stored.AppendField(message, 2, stored.AppendField(nil, 10, []byte(p.node)))
	return stored.Wrap(stored.Type{APIVersion: "v1", Kind: "Pod"}, message)
}

func (p pod) meets(request cache.RangeRequest) bool {
	for _, label := range request.Labels {
		value, has := p.labels[label.Key]
		if (has && (label.Values == nil || slices.Contains(label.Values, value))) == label.Negated {
			return false
		}
	}
	return len(request.Fields) == 0 || request.Fields[0].Value == p.node
}

// model makes random writes and requests, and works out the answers from storage.
type model struct {
	*session
	random *rand.Rand
	pods   map[string]pod // by value
}

func (m *model) pick(choices ...string) string { return choices[m.random.IntN(len(choices))] }

func (m *model) key() string { return pods + m.pick("a/", "ab/", "b/") + m.pick("1", "2", "3", "4") }

func (m *model) span() storage.Span {
	return []storage.Span{
		storage.Prefix(pods), storage.Prefix(pods + "a/"), storage.Single(m.key()), storage.Prefix(pods).After(m.key()),
	}[m.random.IntN(4)]
}

func (m *model) write() {
	next := pod{labels: map[string]string{}, node: m.pick("", "n1", "n2")}
	for range m.random.IntN(3) {
		next.labels[m.pick("app", "tier")] = m.pick("", "x", "y")
	}
	value := [][]byte{nil, next.json(), next.protobuf(), next.protobuf()}[m.random.IntN(4)]
	m.pods[string(value)] = next
	m.put(m.key(), value)
}

func (m *model) request(revision int64) cache.RangeRequest {
	request := cache.RangeRequest{
		Resource: pods, Span: m.span(), Revision: revision, Exact: m.random.IntN(3) > 0, Limit: m.random.Int64N(4),
	}
	for range m.random.IntN(3) {
		values := [][]string{nil, {""}, {"x"}, {"y"}, {"x", "y"}}[m.random.IntN(5)]
		request.Labels = append(request.Labels, cache.LabelRequirement{
			Key: m.pick("app", "tier"), Values: values, Negated: m.random.IntN(4) == 0,
		})
	}
	if m.random.IntN(3) == 0 {
		request.Fields = []cache.FieldRequirement{{Path: nodeName, Value: m.pick("", "n1")}}
	}
	return request
}

func (m *model) checkRange(request cache.RangeRequest) {
	got := m.read(request)
	if got.Revision < request.Revision || request.Exact && got.Revision != request.Revision {
		m.Fatalf("%+v was read at revision %d", request, got.Revision)
	}
	var want cache.Page
	whole := storage.RangeRequest{Span: request.Span, Revision: got.Revision}
	m.Must(m.store.Range(m.Ctx, whole, func(page storage.Page) error {
		for _, item := range page.Items {
			if request.Limit > 0 && int64(len(want.Items)) == request.Limit {
				want.Remaining++
			} else if m.pods[string(item.Value)].meets(request) {
				want.Items = append(want.Items, cache.Item{Item: item})
			}
		}
		return nil
	}))
	same := func(a, b cache.Item) bool { return suite.SameItem(a.Item, b.Item) && a.Undecided == b.Undecided }
	if got.Remaining != want.Remaining || !slices.EqualFunc(got.Items, want.Items, same) {
		m.Fatalf("%+v\n got %+v\nwant %+v", request, got, want)
	}
}

func (m *model) checkGet(key string, present int64) {
	got, revision, err := m.cache.Get(m.Ctx, pods, key, present)
	m.Must(err)
	want, _, err := m.store.Get(m.Ctx, key)
	m.Must(err)
	if revision != present || !suite.SameItem(got, want) {
		m.Fatalf("got %+v at revision %d, want %+v at %d", got, revision, want, present)
	}
}

func (s *session) checkWatch(request storage.WatchRequest, present int64) {
	got := s.until(present, s.watch(pods, request.Span, request.After))
	watcher, err := s.store.Watch(s.Ctx, request)
	s.Must(err)
	if want := s.until(present, watcher); fmt.Sprint(got) != fmt.Sprint(want) {
		s.Fatalf("%+v\n got %+v\nwant %+v", request, got, want)
	}
}

func agreesWithStorage(s *session) {
	m := &model{session: s, random: rand.New(rand.NewPCG(1, 2)), pods: map[string]pod{}}
	for range 300 {
		m.write()
		present := s.caughtUp()
		past := max(s.start, present-m.random.Int64N(20))
		m.checkGet(m.key(), present)
		m.checkRange(m.request(past))
		m.checkRange(m.request(present))
		m.checkWatch(storage.WatchRequest{Span: m.span(), After: past}, present)
	}
}
