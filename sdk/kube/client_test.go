package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

type widget struct {
	Metadata `json:"metadata"`
	Size     int `json:"size,omitempty"`
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	dir, err := os.MkdirTemp("", "api") // The test's own folder is too long for a socket.
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	listener, err := net.Listen("unix", socket)
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return NewClient(plugin.API{Socket: socket, Token: "token"}, "agent")
}

// writes makes each kind of write to /w.
func writes(ctx context.Context, client *Client) []error {
	object := widget{Metadata{Name: "a"}, 1}
	return []error{
		client.Create(ctx, "/w", object),
		client.Update(ctx, "/w", object),
		client.Patch(ctx, "/w", object),
		client.Apply(ctx, "/w", "a&b", object),
		client.Delete(ctx, "/w", DeleteOptions{}),
		client.Delete(ctx, "/w", DeleteOptions{Preconditions{"1", "7"}, "Orphan"}),
	}
}

func TestWritesAreSentAsTheAPIExpects(t *testing.T) {
	sent := make(chan string, 10)
	client := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token" || r.UserAgent() != "agent" {
			t.Errorf("the header is %v", r.Header)
		}
		body, _ := io.ReadAll(r.Body)
		sent <- fmt.Sprintf("%s %s %s %s", r.Method, r.RequestURI, r.Header.Get("Content-Type"), body)
	})
	must(t, errors.Join(writes(t.Context(), client)...))
	const object, options = `{"metadata":{"name":"a"},"size":1}`, `{"apiVersion":"v1","kind":"DeleteOptions"`
	for _, want := range []string{
		"POST /w application/json " + object,
		"PUT /w application/json " + object,
		"PATCH /w application/merge-patch+json " + object,
		"PATCH /w?force=true&fieldManager=a%26b application/apply-patch+yaml " + object,
		"DELETE /w application/json " + options + "}",
		"DELETE /w application/json " + options +
			`,"preconditions":{"uid":"1","resourceVersion":"7"},"propagationPolicy":"Orphan"}`,
	} {
		if got := <-sent; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAFailedWriteIsNotSentAgain(t *testing.T) {
	for name, fail := range map[string]http.HandlerFunc{
		"the connection breaks": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"the server times out":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(504) },
		"it redirects": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/next", http.StatusTemporaryRedirect)
		},
		"it asks for a retry": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusServiceUnavailable)
		},
	} {
		var count atomic.Int32
		client := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				count.Add(1)
				fail(w, r)
			}
		})
		// net/http is readiest to repeat a request on a connection that it has used before.
		must(t, client.Get(t.Context(), "/w", nil))
		failures := writes(t.Context(), client)
		if slices.Contains(failures, nil) || int(count.Load()) != len(failures) {
			t.Errorf("%s: %d requests gave %v", name, count.Load(), failures)
		}
	}
}

func TestEveryCallButAWatchIsBounded(t *testing.T) {
	for _, sendsHead := range []bool{false, true} {
		client := serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has gone.
			if sendsHead {
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		})
		client.timeout = 10 * time.Millisecond
		ctx, all := t.Context(), Collection{Path: "/w"}
		_, listed := List(ctx, client, all, func(*widget) {})
		refreshed := NewMirror(client, all, MirrorOptions[*widget]{}).Refresh(ctx)
		for i, err := range append(writes(ctx, client), client.Get(ctx, "/w", nil), listed, refreshed) {
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("call %d: %v", i, err)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	const named = `"reason":"Why","message":"no","details":{"name":"a"}}`
	for _, test := range []struct {
		code              int
		body              string
		reason, message   string
		absent, overtaken bool
	}{
		{404, `{"kind":"Status",` + named, "Why", "no", true, true},
		{409, `{"kind":"Status",` + named, "Why", "no", false, true},
		{403, `{"kind":"Status",` + named, "Why", "no", false, false},
		{404, `{"kind":"Status","message":"no","details":{}}`, "", "no", false, true},
		{404, `{` + named, "", "GET /w: 404 Not Found", false, true},
		{503, "down", "", "GET /w: 503 Service Unavailable", false, false},
		{503, `{"kind":"Status","message":"` + strings.Repeat("x", maxStatusBytes) + `"}`,
			"", "GET /w: 503 Service Unavailable", false, false},
	} {
		err := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(test.code)
			_, _ = io.WriteString(w, test.body)
		}).Get(t.Context(), "/w", nil)
		status := StatusOf(fmt.Errorf("wrapped: %w", err))
		if status.Code != test.code || status.Reason != test.reason || err.Error() != test.message {
			t.Errorf("%d %.80s: got %.200v", test.code, test.body, status)
		}
		if (IgnoreAbsent(err, "a") == nil) != test.absent || (IgnoreOvertaken(err) == nil) != test.overtaken {
			t.Errorf("%d %.80s is misjudged", test.code, test.body)
		}
	}
}

func TestASocketThatIsNotOpenYetIsRecognised(t *testing.T) {
	client := NewClient(plugin.API{Socket: filepath.Join(t.TempDir(), "s")}, "agent")
	err := NewMirror(client, Collection{Path: "/w"}, MirrorOptions[*widget]{}).Refresh(t.Context())
	if !errors.Is(err, fs.ErrNotExist) || StatusOf(err) != (Status{}) {
		t.Errorf("got %v", err)
	}
}

func TestAnswersAreDecodedMindingCase(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Etag", "tag")
		if r.Header.Get("If-None-Match") == "tag" {
			w.WriteHeader(http.StatusNotModified)
		}
		_, _ = io.WriteString(w, `{"metadata":{"uid":"real"},"Metadata":{"uid":"decoy"}}`)
	})
	var got widget
	for _, want := range []struct {
		known string
		code  int
	}{{"other", 200}, {"tag", 304}} {
		request := Request{Path: "/w", Header: http.Header{"If-None-Match": {want.known}}}
		response, err := client.Do(t.Context(), request, &got)
		if err != nil || response.Code != want.code || response.Header.Get("Etag") != "tag" || got.UID != "real" {
			t.Errorf("got %+v, %+v, %v", got, response, err)
		}
	}
}

func TestListFollowsThePages(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadataList;") {
			t.Errorf("it accepts %s", r.Header.Get("Accept"))
		}
		const query = "fieldSelector=c%3Dd&labelSelector=a%3Db&limit=500"
		_, _ = io.WriteString(w, map[string]string{
			query: `{"metadata":{"continue":"x y"},"items":[{"metadata":{"name":"a"}},null]}`,

			"continue=x+y&" + query: `{"metadata":{"resourceVersion":"7"},"items":[{"metadata":{"name":"b"}}]}`,
		}[r.URL.RawQuery])
	})
	var names []string
	chosen := Collection{Path: "/w", LabelSelector: "a=b", FieldSelector: "c=d", MetadataOnly: true}
	version, err := List(t.Context(), client, chosen, func(w *widget) { names = append(names, w.Name) })
	if err != nil || version != "7" || !slices.Equal(names, []string{"a", "b"}) {
		t.Errorf("got %v at %q, %v", names, version, err)
	}
}
