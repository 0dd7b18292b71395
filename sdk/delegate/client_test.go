package delegate_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/hostside"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
)

// fixed is a delegate whose routes never change.
type fixed struct {
	http.HandlerFunc
	routes []delegate.Route
}

func (f fixed) Routes(_ context.Context, host delegate.Host, push func([]delegate.Route)) error {
	routes := f.routes
	for _, api := range host.Builtin {
		routes = append(routes, delegate.Route{API: api, Local: true, OpenAPIV3Hash: string(host.ClientCAs)})
	}
	push(routes)
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is a socket's path and its client.
type site struct {
	*hostside.DelegateClient
	path string
}

func newSite(t *testing.T) site {
	dir := must(os.MkdirTemp("", "delegate"))
	path := filepath.Join(dir, "socket")
	client := must(hostside.DialDelegate(path))
	t.Cleanup(func() { _, _ = client.Close(), os.RemoveAll(dir) })
	return site{client, path}
}

// serve returns a function that drains the delegate.
func (s site) serve(t *testing.T, served delegate.Delegate) func() {
	listener := must(net.Listen("unix", s.path))
	ctx, cancel := context.WithCancel(context.Background())
	var server sync.WaitGroup
	server.Go(func() {
		if err := delegate.ServeListener(ctx, listener, served); err != nil {
			t.Error(err)
		}
	})
	drain := func() {
		cancel()
		server.Wait()
	}
	t.Cleanup(drain)
	return drain
}

func serve(t *testing.T, handler http.HandlerFunc) site {
	s := newSite(t)
	s.serve(t, fixed{HandlerFunc: handler})
	return s
}

func post(ctx context.Context, body io.Reader) *http.Request {
	return must(http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/apis/a/v1/b?c=%2F", body))
}

func TestARequestCrossesWhole(t *testing.T) {
	user := delegate.User{
		Name: "a\xffb\r\n", UID: "1", Groups: []string{"", "g"}, Extra: map[string][]string{"k/\xfe": {"x", "y"}},
	}
	ctx, cancel := context.WithTimeout(delegate.WithUser(t.Context(), user), time.Hour)
	defer cancel()
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, bounded := r.Context().Deadline()
		got := delegate.UserFrom(r.Context())
		if !reflect.DeepEqual(got, user) || !bounded || r.RequestURI != "/apis/a/v1/b?c=%2F" {
			t.Errorf("got %s from %+v, with a deadline: %t", r.RequestURI, got, bounded)
		}
		w.WriteHeader(http.StatusCreated)
		_, _ = io.Copy(w, r.Body)
	})
	sent := bytes.Repeat([]byte("0123456789abcdef."), 1<<19) // more than any window
	response := must(client.RoundTrip(post(ctx, bytes.NewReader(sent))))
	if got := must(io.ReadAll(response.Body)); response.StatusCode != http.StatusCreated || !bytes.Equal(got, sent) {
		t.Errorf("got %s with %d of %d bytes", response.Status, len(got), len(sent))
	}
}

func TestAnAnswerNeedNotWaitForTheBody(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusForbidden) })
	response := must(client.RoundTrip(post(t.Context(), bytes.NewReader(make([]byte, 16<<20)))))
	if got := must(io.ReadAll(response.Body)); string(got) != "no\n" {
		t.Errorf("got %q", got)
	}
}

func TestBrokenBodiesAreNotTakenForWholeOnes(t *testing.T) {
	read := make(chan error, 1)
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "half")
		w.(http.Flusher).Flush()
		_, err := io.ReadAll(r.Body)
		read <- err
		panic(http.ErrAbortHandler)
	})
	if got, err := io.ReadAll(must(client.RoundTrip(post(t.Context(), nil))).Body); err == nil || <-read != nil {
		t.Errorf("an aborted response read as %q, %v", got, err)
	}

	body, sender := io.Pipe()
	broken := io.MultiReader(strings.NewReader("half"), body, iotest.ErrReader(errors.New("gone")))
	must(client.RoundTrip(post(t.Context(), broken)))
	_ = sender.Close()
	if <-read == nil {
		t.Error("the handler took half a request for the whole")
	}
}

func TestClosingTheBodyEndsTheHandler(t *testing.T) {
	ended := make(chan struct{})
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		close(ended)
	})
	_ = must(client.RoundTrip(post(t.Context(), nil))).Body.Close()
	<-ended
}

func TestADrainLetsBoundedRequestsFinish(t *testing.T) {
	s, finish := newSite(t), make(chan struct{})
	drain := s.serve(t, fixed{HandlerFunc: func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		select {
		case <-finish:
			_, _ = io.WriteString(w, "done")
		case <-r.Context().Done():
		}
	}})
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	bounded, watch := must(s.RoundTrip(post(ctx, nil))), must(s.RoundTrip(post(t.Context(), nil)))
	go drain()
	_, _ = io.ReadAll(watch.Body)
	close(finish)
	if got, err := io.ReadAll(bounded.Body); string(got) != "done" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAClientOutlastsItsProcesses(t *testing.T) {
	s, pushes := newSite(t), make(chan []delegate.Route, 2)
	builtin := delegate.API{Group: "apps", Version: "v1", GroupPriority: 2, VersionPriority: 3}
	go func() {
		host := delegate.Host{Builtin: []delegate.API{builtin}, ClientCAs: []byte("ca")}
		_ = s.Routes(t.Context(), host, func(routes []delegate.Route) { pushes <- routes })
	}()
	var served atomic.Int32
	for _, version := range []string{"v1", "v2"} {
		answered := make(chan *http.Response)
		go func() { answered <- must(s.RoundTrip(post(t.Context(), strings.NewReader("once")))) }()
		route := delegate.Route{
			API:       delegate.API{Group: "a", Version: version},
			Resources: []byte("[]"), Stale: true, OpenAPIV2: []byte("{}"),
		}
		drain := s.serve(t, fixed{func(w http.ResponseWriter, _ *http.Request) {
			served.Add(1)
			_, _ = io.WriteString(w, version)
		}, []delegate.Route{route}})
		got, want := <-pushes, []delegate.Route{route, {API: builtin, Local: true, OpenAPIV3Hash: "ca"}}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if got := must(io.ReadAll((<-answered).Body)); string(got) != version {
			t.Errorf("process %s answered for %s", got, version)
		}
		drain()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := s.RoundTrip(post(ctx, nil)); !errors.Is(err, link.ErrUnreachable) || served.Load() != 2 {
		t.Errorf("with no process, got %v after %d requests", err, served.Load())
	}
}
