package flowstage

import (
	"bytes"
	"compress/gzip"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
)

// puppet passes on what it is told. It keeps requests for "waits" waiting, and refuses "refused".
type puppet struct {
	asked chan flowcontrol.Request
	ended chan struct{}
}

func (p puppet) Ask(r flowcontrol.Request, decide func(flowcontrol.Decision)) func() {
	if r.Name != "waits" {
		decide(flowcontrol.Decision{Admit: r.Name != "refused", RetryAfter: 1500 * time.Millisecond,
			Headers: []flowcontrol.Header{{Name: "x-level", Value: "one"}, {Name: "Set-Cookie", Value: "a"}}})
	}
	p.asked <- r
	return p.Resume(r)
}

func (p puppet) Resume(flowcontrol.Request) func() { return func() { p.ended <- struct{}{} } }

type fixture struct {
	puppet
	t       *testing.T
	plugins *Plugins
}

func newFixture(t *testing.T) *fixture {
	dir, err := os.MkdirTemp("", "flow")
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "one"))
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{t: t, puppet: puppet{make(chan flowcontrol.Request, 9), make(chan struct{}, 9)}, plugins: New(Options{
		Plugin:     func(name string) *pluginhost.Handle { return &pluginhost.Handle{Socket: filepath.Join(dir, name)} },
		Exempt:     func(*http.Request) bool { return false },
		Instrument: func(next http.Handler) http.Handler { return next },
		Metrics:    prometheus.NewRegistry(),
		Logger:     hclog.NewNullLogger(),
	})}
	var served sync.WaitGroup
	served.Go(func() { _ = flowcontrol.ServeListener(t.Context(), listener, f.puppet) })
	t.Cleanup(func() {
		f.plugins.Use()
		served.Wait()
		_ = os.RemoveAll(dir)
	})
	return f
}

func (f *fixture) serve(ctx context.Context, w http.ResponseWriter, verb, name, query string, handler http.HandlerFunc) {
	ctx = request.WithUser(request.WithReceivedTimestamp(ctx, time.Now()), &user.DefaultInfo{Name: "alice"})
	ctx = request.WithRequestInfo(ctx, &request.RequestInfo{IsResourceRequest: true, Verb: verb, Resource: "pods", Name: name})
	f.plugins.Stage("one")(handler).ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/pods?"+query, nil))
}

func (f *fixture) awaitEnd(after string) {
	f.t.Helper()
	select {
	case <-f.ended:
	case <-time.After(time.Minute):
		f.t.Fatalf("the seat did not go back after %s", after)
	}
}

// holds asks about another request first: an end that had been reported would have arrived before it.
func (f *fixture) holds() bool {
	ticket, _ := f.plugins.client("one").Admit(f.t.Context(), flowcontrol.Request{})
	held := len(f.ended) == 0
	ticket.End()
	f.awaitEnd("a plain request")
	return held
}

func TestTheSeatGoesBackOnEveryPath(t *testing.T) {
	f := newFixture(t)
	f.serve(t.Context(), httptest.NewRecorder(), "get", "a", "", func(http.ResponseWriter, *http.Request) {})
	f.awaitEnd("the end")

	func() {
		defer func() { _ = recover() }()
		f.serve(t.Context(), httptest.NewRecorder(), "get", "a", "", func(http.ResponseWriter, *http.Request) { panic("on purpose") })
	}()
	f.awaitEnd("a panic")

	leaving, leave := context.WithCancel(t.Context())
	go func() {
		for r := range f.asked {
			if r.Name == "waits" {
				leave()
				return
			}
		}
	}()
	f.serve(leaving, httptest.NewRecorder(), "get", "waits", "", nil)
	f.awaitEnd("leaving the queue")

	w := httptest.NewRecorder()
	f.serve(t.Context(), w, "get", "refused", "", nil)
	f.awaitEnd("a refusal")
	if h := w.Header(); w.Code != http.StatusTooManyRequests || h.Get("Retry-After") != "2" || h.Get("X-Level") != "one" || h.Get("Set-Cookie") != "" {
		t.Errorf("the refusal is %d %v", w.Code, h)
	}
}

func TestAWatchHoldsItsSeatUntilItHasStarted(t *testing.T) {
	f := newFixture(t)
	f.serve(t.Context(), httptest.NewRecorder(), "watch", "", "", func(w http.ResponseWriter, r *http.Request) {
		started := Starting(r.Context())
		if w.(http.Flusher).Flush(); !f.holds() {
			t.Error("the seat went back before the initial events")
		}
		started()
		f.awaitEnd("the start")
	})
	f.serve(t.Context(), httptest.NewRecorder(), "watch", "", "", func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		f.awaitEnd("the first flush")
	})
}

// trickle is a client that takes a little at a time.
type trickle struct{ http.ResponseWriter }

func (trickle) Write(data []byte) (int, error) {
	time.Sleep(readerTimeout / 10)
	return len(data), nil
}

func TestASlowReaderLosesItsSeat(t *testing.T) {
	f := newFixture(t)
	f.serve(t.Context(), trickle{httptest.NewRecorder()}, "list", "", "", func(w http.ResponseWriter, _ *http.Request) {
		for range 11 {
			_, _ = w.Write(make([]byte, 2*bufferedBytes))
		}
		f.awaitEnd("many slow writes")
	})
}

func TestInternalRequestsAreNotAskedAbout(t *testing.T) {
	f, served := newFixture(t), false
	f.serve(identity.With(t.Context(), identity.Host()), httptest.NewRecorder(), "get", "refused", "", func(http.ResponseWriter, *http.Request) { served = true })
	if !served || len(f.asked) > 0 {
		t.Errorf("served is %t after %d asks", served, len(f.asked))
	}
}

func TestAListIsExpectedToBeAsLargeAsTheLast(t *testing.T) {
	f := newFixture(t)
	for i, step := range []struct {
		verb, query     string
		code, size      int
		expectedToBring int64
	}{
		{"list", "", 200, 500_000, 0},
		{"list", "", 403, 10, 500_000},
		{"list", "labelSelector=a", 200, 70, 500_000},
		{"list", "labelSelector=a", 200, 70, 70},
		{"list", "limit=1", 200, 30, 0},
		{"watch", "resourceVersion=7", 200, 0, 0},
		{"watch", "resourceVersion=7&sendInitialEvents=true", 200, 0, 500_000},
	} {
		f.serve(t.Context(), httptest.NewRecorder(), step.verb, "", step.query, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(step.code)
			var packed bytes.Buffer
			packer := gzip.NewWriter(&packed)
			_, _ = packer.Write(make([]byte, step.size))
			_ = packer.Close()
			for packed.Len() > 0 {
				_, _ = w.Write(packed.Next(3))
			}
		})
		f.awaitEnd("the list")
		if got := (<-f.asked).ExpectedBytes; got != step.expectedToBring {
			t.Errorf("step %d was expected to bring %d bytes, want %d", i, got, step.expectedToBring)
		}
	}
}
