package e2e

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// CORS needs a flag on the reference, which the transcripts' one server does not have.
func TestCORSAndCacheControlMatchTheReference_Slow(t *testing.T) {
	t.Parallel()
	const allowed = `//example\.test$`
	server := harness.StartBulkhead(t, harness.Options{Set: []string{"cors.allowedOrigins=['" + allowed + "']"}})
	reference := harness.StartReference(t, harness.ReferenceOptions{Args: []string{"--cors-allowed-origins=" + allowed}})

	answer := func(endpoint harness.Endpoint, user harness.User, method, path, origin string) string {
		code, header, _ := exchange(t, endpoint.Config(user), method, path, "Origin", origin)
		text := fmt.Sprint(code)
		for _, name := range slices.Sorted(maps.Keys(header)) {
			if strings.HasPrefix(name, "Access-Control-") || name == "Cache-Control" || name == "Vary" {
				text += fmt.Sprintf("\n%s: %s", name, header[name])
			}
		}
		return text
	}
	for _, user := range []harness.User{harness.Admin, harness.Anonymous, "unknown"} {
		for _, method := range []string{"GET", "OPTIONS"} {
			for _, path := range []string{"/api/v1/secrets", "/api/v1/namespaces/absent"} {
				for _, origin := range []string{"https://example.test", "https://example.test.invalid", ""} {
					if got, want := answer(server.Endpoint, user, method, path, origin), answer(reference.Endpoint, user, method, path, origin); got != want {
						t.Errorf("%s %s as %s from %q: got\n%s\nwant\n%s", method, path, user, origin, got, want)
					}
				}
			}
		}
	}
}

func TestARequestThatOutlastsItsTimeoutGets504(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{})
	pid := storagePID(t, server)
	check(t, syscall.Kill(pid, syscall.SIGSTOP))
	var code int
	var header http.Header
	var body string
	// The signal takes a moment to stop every thread.
	eventually(t, "storage no longer answers", func() bool {
		code, header, body = exchange(t, server.Config(harness.Admin), "DELETE", "/api/v1/namespaces/default/secrets/absent?timeout=200ms")
		return code != http.StatusNotFound
	})
	check(t, syscall.Kill(pid, syscall.SIGCONT))
	if code != http.StatusGatewayTimeout || header.Get("Retry-After") != "" || !strings.Contains(body, `"reason":"Timeout"`) {
		t.Errorf("got %d with %v: %s", code, header, body)
	}
	if code, _, body := exchange(t, server.Config(harness.Admin), "GET", "/api/v1/secrets"); code != http.StatusOK {
		t.Errorf("the next request got %d: %s", code, body)
	}
}

func TestAStopEndsWatchesCleanlyAndLeavesNoPlugin(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{})
	plugins, err := server.PluginPIDs()
	check(t, err)
	var watches []io.ReadCloser
	for _, protocol := range []string{"h2", "http/1.1"} {
		config := server.Config(harness.Admin)
		config.NextProtos = []string{protocol}
		client, err := rest.HTTPClientFor(config)
		check(t, err)
		response, err := client.Get(server.URL + "/api/v1/namespaces?watch=true")
		check(t, err)
		defer func() { _ = response.Body.Close() }()
		watches = append(watches, response.Body)
	}

	check(t, server.Stop())
	for _, watch := range watches {
		if events, err := io.ReadAll(watch); err != nil || strings.Contains(string(events), `"type":"ERROR"`) {
			t.Errorf("a watch ended with %v: %s", err, events)
		}
	}
	for name, pid := range plugins {
		if harness.Alive(pid) {
			t.Errorf("%s is still running", name)
		}
	}
	// These are what a stop logs when it has had to wait out a limit.
	if log := server.Log(); strings.Contains(log, "cutting off") || strings.Contains(log, "cleanly") {
		t.Errorf("the stop was held up:\n%s", log)
	}
}

func TestAStopFinishesAWriteInFlight(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{})
	client, err := rest.HTTPClientFor(server.Config(harness.Admin))
	check(t, err)
	body, sender := io.Pipe()
	handling := make(chan struct{}) // The server asks for the body once a handler has the request.
	ctx := httptrace.WithClientTrace(bounded(t), &httptrace.ClientTrace{Got100Continue: func() { close(handling) }})
	request, err := http.NewRequestWithContext(ctx, "POST", server.URL+"/api/v1/namespaces/default/configmaps", body)
	check(t, err)
	request.Header.Set("Expect", "100-continue")
	answered := make(chan string, 1)
	go func() {
		response, err := client.Do(request)
		if err != nil {
			answered <- err.Error()
			return
		}
		_ = response.Body.Close()
		answered <- response.Status
	}()
	select {
	case <-handling:
	case answer := <-answered:
		t.Fatalf("before its body was sent, the write got %s", answer)
	}

	stopped := make(chan error, 1)
	go func() { stopped <- server.Stop() }()
	probe := server.Client(harness.Admin).Discovery().RESTClient()
	eventually(t, "the server is stopping", func() bool { return probe.Get().AbsPath("/readyz").Do(ctx).Error() != nil })
	_, err = io.WriteString(sender, `{"metadata":{"name":"late"}}`)
	check(t, errors.Join(err, sender.Close()))
	if answer := <-answered; answer != "201 Created" {
		t.Errorf("the write got %s", answer)
	}
	check(t, <-stopped)
}
