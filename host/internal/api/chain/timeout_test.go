package chain

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

const timedOut = "504 Timeout: Timeout: request did not complete within the allotted timeout"

func TestDeadline(t *testing.T) {
	handler := build(t, testOptions(), func(w http.ResponseWriter, r *http.Request) {
		if deadline, ok := r.Context().Deadline(); ok {
			_, _ = fmt.Fprint(w, time.Until(deadline).Round(20*time.Second))
		}
	})
	for suffix, want := range map[string]string{
		"": "200 1m0s", "?timeout=20s": "200 20s", "?timeout=1h": "200 1m0s", "?timeout=0s": "200 1m0s", "?timeout=-1s": "200 1m0s",
		"?watch=true&timeout=20s": "200", "/web/log": "200", "/web/exec": "200", "/log": "200 1m0s",
	} {
		expect(t, call(handler, "admin", "GET", pods+suffix), want)
	}
}

func TestAfterTheDeadline(t *testing.T) {
	for _, c := range []struct {
		code int
		want string
	}{{0, timedOut}, {500, timedOut}, {429, timedOut}, {201, "201 late"}} {
		w := call(build(t, testOptions(), func(w http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			if c.code >= 400 {
				w.Header().Set("Retry-After", "1")
			}
			if c.code != 0 {
				w.WriteHeader(c.code)
				_, _ = io.WriteString(w, "late")
			}
		}), "admin", "POST", pods+"?timeout=1ms")
		expect(t, w, c.want)
		if got := w.Header().Get("Retry-After"); got != "" {
			t.Errorf("after a %d, Retry-After is %q", c.code, got)
		}
	}
}

func onBothProtocols(t *testing.T, next http.HandlerFunc, test func(*testing.T, *httptest.Server)) {
	t.Helper()
	for name, http2 := range map[string]bool{"HTTP1": false, "HTTP2": true} {
		t.Run(name, func(t *testing.T) {
			const short = 50 * time.Millisecond
			grace := time.Second
			server := httptest.NewUnstartedServer(requestInfo(timeout(short, grace)(next)))
			server.EnableHTTP2 = http2
			server.StartTLS()
			defer server.Close()
			server.Client().Timeout = time.Minute
			test(t, server)
		})
	}
}

func finish(t *testing.T, response *http.Response, err error) string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		t.Fatal(err)
	}
	return summary(response.StatusCode, body)
}

func TestSlowSender(t *testing.T) {
	onBothProtocols(t, func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}, func(t *testing.T, server *httptest.Server) {
		body, sender := io.Pipe()
		defer func() { _ = sender.Close() }()
		go func() { _, _ = io.WriteString(sender, "{") }()
		response, err := server.Client().Post(server.URL+pods, "application/json", body)
		if got := finish(t, response, err); got != timedOut {
			t.Errorf("got %s", got)
		}
	})
}

func TestALongRunningRequestsBodyMayTakeLongOnlyIfItIsRead(t *testing.T) {
	onBothProtocols(t, func(w http.ResponseWriter, r *http.Request) {
		if infoOf(r).Subresource == "proxy" {
			body, err := io.ReadAll(r.Body)
			_, _ = fmt.Fprint(w, string(body), " ", err)
		}
	}, func(t *testing.T, server *httptest.Server) {
		for path, want := range map[string]string{"/web/exec": "200", "/web/proxy": "200 late <nil>"} {
			body, sender := io.Pipe()
			defer func() { _ = sender.Close() }()
			if path == "/web/proxy" {
				time.AfterFunc(200*time.Millisecond, func() {
					_, _ = io.WriteString(sender, "late")
					_ = sender.Close()
				})
			}
			response, err := server.Client().Post(server.URL+pods+path, "text/plain", body)
			if got := finish(t, response, err); got != want {
				t.Errorf("%s: got %s, want %s", path, got, want)
			}
		}
	})
}

func TestSlowReader(t *testing.T) {
	ended := make(chan error, 1)
	onBothProtocols(t, func(w http.ResponseWriter, _ *http.Request) {
		var err error
		piece := make([]byte, 1<<20)
		for i := 0; i < 256 && err == nil; i++ {
			_, err = w.Write(piece)
		}
		ended <- err
	}, func(t *testing.T, server *httptest.Server) {
		response, err := server.Client().Get(server.URL + pods)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = response.Body.Close() }()
		select {
		case err := <-ended:
			if err == nil {
				t.Error("all was written, though nothing was read")
			}
		case <-time.After(30 * time.Second):
			t.Error("the handler is still writing")
		}
	})
}

// An HTTP/1 connection carries its deadlines from one request to the next unless they are cleared.
func TestWatchOutlivesAnEarlierRequestsDeadline(t *testing.T) {
	onBothProtocols(t, func(w http.ResponseWriter, r *http.Request) {
		if infoOf(r).Verb == "watch" {
			select {
			case <-time.After(1200 * time.Millisecond):
			case <-r.Context().Done():
				return
			}
		}
		_, _ = io.WriteString(w, infoOf(r).Verb)
	}, func(t *testing.T, server *httptest.Server) {
		for _, c := range [][2]string{{"", "200 list"}, {"?watch=1", "200 watch"}} {
			response, err := server.Client().Get(server.URL + pods + c[0])
			if got := finish(t, response, err); got != c[1] {
				t.Errorf("got %s, want %s", got, c[1])
			}
		}
	})
}
