package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	fromStart  = "allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan&sendInitialEvents=true&watch=true"
	endInitial = `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d",
		"annotations":{"k8s.io/initial-events-end":"true"}}}}`
)

func from(version int) string {
	return fmt.Sprintf("allowWatchBookmarks=true&resourceVersion=%d&watch=true", version)
}

// at is a widget whose size is its resource version. name may start with "NAMESPACE/".
func at(name string, version int) string {
	namespace, name, found := strings.Cut(name, "/")
	if !found {
		namespace, name = "", namespace
	}
	return fmt.Sprintf(`{"metadata":{"namespace":%q,"name":%q,"resourceVersion":"%d"},"size":%[3]d}`,
		namespace, name, version)
}

func sent(kind, object string) string { return fmt.Sprintf(`{"type":%q,"object":%s}`, kind, object) }

// stream is one request, to which the test writes the answer. Closing text ends it.
type stream struct {
	query string
	text  chan string
}

func (s stream) send(texts ...string) stream {
	s.text <- strings.Join(texts, "\n")
	return s
}

func (s stream) end() { close(s.text) }

// scene is a mirror whose server is played by the test.
type scene struct {
	*Mirror[*widget]
	t        *testing.T
	requests chan stream
	changes  chan string
}

func newScene(t *testing.T, options MirrorOptions[*widget]) scene {
	s := scene{t: t, requests: make(chan stream, 10), changes: make(chan string, 100)}
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		answer := stream{r.URL.RawQuery, make(chan string, 10)}
		s.requests <- answer
		for {
			select {
			case text, open := <-answer.text:
				if !open {
					return
				}
				_, _ = io.WriteString(w, text)
				w.(http.Flusher).Flush()
			case <-r.Context().Done():
				return
			}
		}
	})
	options.Backoff = retry.Backoff{First: time.Millisecond, Max: time.Millisecond}
	s.Mirror = NewMirror(client, Collection{Path: "/w"}, options)
	s.OnChange(func(before, after *widget) {
		if after != nil && s.Get(after.Namespace, after.Name) != after {
			t.Errorf("a listener heard of %v before Get showed it", after)
		}
		s.changes <- describe(before) + ">" + describe(after)
	})
	return s
}

func describe(w *widget) string {
	if w == nil {
		return ""
	}
	return fmt.Sprint(w.Name, w.Size)
}

func (s scene) run() scene {
	ended := make(chan error)
	go func() { ended <- Task("mirror", s.Run).Run(s.t.Context()) }()
	s.t.Cleanup(func() { must(s.t, <-ended) })
	return s
}

func receive[T any](t *testing.T, from <-chan T) (next T) {
	t.Helper()
	select {
	case next = <-from:
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
	}
	return next
}

func (s scene) expect(query string) stream {
	s.t.Helper()
	request := receive(s.t, s.requests)
	if request.query != query {
		s.t.Fatalf("the query is %s, want %s", request.query, query)
	}
	return request
}

// hears takes the next changes, in any order.
func (s scene) hears(want ...string) {
	s.t.Helper()
	var got []string
	for range want {
		got = append(got, receive(s.t, s.changes))
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		s.t.Fatalf("heard %v, want %v", got, want)
	}
}

func TestAMirrorShowsNothingUntilItHasAll(t *testing.T) {
	s := newScene(t, MirrorOptions[*widget]{}).run()
	s.expect(fromStart).send(sent(added, at("lost", 1)), sent(bookmark, at("", 1))).end()
	second := s.expect(fromStart)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if s.Await(ended) == nil || len(s.List()) > 0 || s.Version() != "" {
		t.Fatalf("half a filling shows as %v at %q", s.List(), s.Version())
	}
	second.send(sent(added, at("x/a", 1)), sent(added, at("y/a", 2)), fmt.Sprintf(endInitial, 3))
	must(t, s.Await(t.Context()))
	if len(s.changes) != 2 || s.Version() != "3" || s.Get("y", "a").Size != 2 || s.Get("", "a") != nil {
		t.Errorf("it shows %v at %q after %d changes", s.List(), s.Version(), len(s.changes))
	}
}

func TestAMirrorResumesFromTheLastEventOrBookmark(t *testing.T) {
	s := newScene(t, MirrorOptions[*widget]{}).run()
	s.expect(fromStart).send(fmt.Sprintf(endInitial, 1), sent(added, at("a", 2)), sent(modified, at("a", 3))).end()
	s.hears(">a2", "a2>a3")
	s.expect(from(3)).send(sent(bookmark, at("", 9))).end()
	for _, passing := range []string{sent(failed, `{"code":503}`), sent(added, "null"), sent("ODD", "{}"), "{"} {
		s.expect(from(9)).send(passing).end()
	}
	s.expect(from(9)).send(sent(deleted, at("unknown", 10)), sent(deleted, at("a", 11)))
	s.hears("a3>")
	if len(s.List()) > 0 {
		t.Errorf("it still shows %v", s.List())
	}
}

func TestAMirrorStartsOverIfItCannotResume(t *testing.T) {
	for _, status := range []string{`{"code":410}`, `{"code":500,"reason":"StorageReadError"}`} {
		s := newScene(t, MirrorOptions[*widget]{}).run()
		s.expect(fromStart).send(sent(added, at("a", 1)), sent(added, at("b", 2)), fmt.Sprintf(endInitial, 2),
			sent(failed, status))
		s.hears(">a1", ">b2")
		second := s.expect(fromStart)
		if len(s.List()) != 2 {
			t.Errorf("meanwhile it shows %v", s.List())
		}
		second.send(sent(added, at("b", 7)), sent(added, at("c", 8)), fmt.Sprintf(endInitial, 8))
		s.hears("a1>", "b2>b7", ">c8")
	}
}

func TestAMirrorStartsOverIfItsWatchIsRefusedWith410(t *testing.T) {
	queries := make(chan string)
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case queries <- r.URL.RawQuery:
		case <-r.Context().Done():
		}
		if r.URL.RawQuery != fromStart {
			w.WriteHeader(http.StatusGone)
		}
		_, _ = fmt.Fprintf(w, endInitial, 1)
	})
	go NewMirror(client, Collection{Path: "/w"}, MirrorOptions[*widget]{}).Run(t.Context())
	for _, want := range []string{fromStart, from(1), fromStart} {
		if got := receive(t, queries); got != want {
			t.Fatalf("the query is %s, want %s", got, want)
		}
	}
}

func TestAWatchIsNotBounded(t *testing.T) {
	s := newScene(t, MirrorOptions[*widget]{})
	s.client.timeout = 0
	s.run().expect(fromStart).send(fmt.Sprintf(endInitial, 1), sent(added, at("a", 2)))
	s.hears(">a2")
}

func TestRefreshIsNotUndoneByAnOlderEvent(t *testing.T) {
	s := newScene(t, MirrorOptions[*widget]{}).run()
	lagging := s.expect(fromStart).send(sent(added, at("a", 1)), fmt.Sprintf(endInitial, 1))
	s.hears(">a1")
	refreshed := make(chan error)
	go func() { refreshed <- s.Refresh(t.Context()) }()
	reading := s.expect(fromStart)
	lagging.send(sent(modified, at("a", 2)))
	reading.send(sent(added, at("a", 3)), fmt.Sprintf(endInitial, 3))
	must(t, receive(t, refreshed))
	s.hears("a1>a3")
	s.expect(from(3)).send(sent(modified, at("a", 4)))
	s.hears("a3>a4")
}

func TestAFailedRefreshLeavesTheWatchAlone(t *testing.T) {
	s := newScene(t, MirrorOptions[*widget]{}).run()
	watching := s.expect(fromStart).send(fmt.Sprintf(endInitial, 1))
	must(t, s.Await(t.Context()))
	refreshed := make(chan error)
	go func() { refreshed <- s.Refresh(t.Context()) }()
	s.expect(fromStart).end()
	if receive(t, refreshed) == nil {
		t.Error("an empty answer passed for the collection")
	}
	watching.send(sent(added, at("a", 2)))
	s.hears(">a2")
}

func TestAMirrorStatesItsPolicyAndTrims(t *testing.T) {
	s := newScene(t, MirrorOptions[*widget]{Unreadable: StandInForUnreadable, Trim: func(w *widget) { w.Size = 0 }})
	stating := strings.NewReplacer("&watch", "&standInForUnreadable=true&watch")
	s.run().expect(stating.Replace(fromStart)).send(sent(added, at("a", 1)), fmt.Sprintf(endInitial, 1)).end()
	s.expect(stating.Replace(from(1))).send(sent(added, at("b", 2)))
	s.hears(">a0", ">b0")
}

func TestAMirrorOfAnExtensionListsBeforeEachWatch(t *testing.T) {
	const list = `{"metadata":{"resourceVersion":"%s"},"items":[%s]}`
	s := newScene(t, MirrorOptions[*widget]{Extension: true}).run()
	s.expect("limit=500").send(fmt.Sprintf(list, "x", at("a", 5))).end()
	s.expect("resourceVersion=x&watch=true").send(sent(added, at("b", 6))).end()
	s.hears(">a5", ">b6")
	s.expect("limit=500").send(fmt.Sprintf(list, "y", at("b", 1))).end()
	s.expect("resourceVersion=y&watch=true")
	s.hears("a5>", "b6>b1")
}
