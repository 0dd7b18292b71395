package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

type route struct{ method, path string }

// routesOf lists each operation in a server's OpenAPI document, and a GET of each path in its index.
func routesOf(t *testing.T, server harness.Endpoint) (routes []route) {
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	_, _, body := exchange(t, server.Config(harness.Admin), http.MethodGet, "/openapi/v2")
	check(t, json.Unmarshal([]byte(body), &document))
	parameter := regexp.MustCompile(`\{\w+\}`)
	for path, operations := range document.Paths {
		for method := range operations {
			if method != "parameters" {
				routes = append(routes, route{strings.ToUpper(method), parameter.ReplaceAllString(path, "one")})
			}
		}
	}
	var index struct{ Paths []string }
	_, _, body = exchange(t, server.Config(harness.Admin), http.MethodGet, "/")
	check(t, json.Unmarshal([]byte(body), &index))
	for _, path := range index.Paths {
		routes = append(routes, route{http.MethodGet, path})
	}
	return routes
}

// overHTTP1 keeps its connection, which over HTTP/2 is closed after each anonymous request.
func overHTTP1(server harness.Endpoint, user harness.User) *rest.Config {
	config := server.Config(user)
	config.NextProtos = []string{"http/1.1"}
	return config
}

func TestEveryRouteAnswersStrangersAsKubeAPIServerDoes_Slow(t *testing.T) {
	t.Parallel()
	reference, server := harness.StartReference(t, harness.ReferenceOptions{}), harness.StartBulkhead(t, harness.Options{})
	own := []route{
		{http.MethodGet, "/bulkhead/v1/status"}, {http.MethodPost, "/bulkhead/v1/reload"},
		{http.MethodGet, "/debug/pprof/plugins/storage/heap"}, {http.MethodGet, "/debug/pprof/plugins/storage/profile"},
	}
	routes, served := map[route]bool{}, routesOf(t, server.Endpoint)
	for _, listed := range [][]route{routesOf(t, reference.Endpoint), served, own, {
		{http.MethodGet, "/"}, {http.MethodGet, "/absent"}, {http.MethodGet, "/debug/pprof/"}, {http.MethodGet, "/debug/pprof/trace"},
	}} {
		for _, r := range listed {
			routes[r] = true
		}
	}
	if len(routes) < 800 {
		t.Fatalf("found only %d routes", len(routes))
	}

	for _, user := range []harness.User{harness.Anonymous, harness.Nobody} {
		// What is allowed, such as discovery, has transcripts for its content.
		answer := func(from harness.Endpoint, r route) string {
			code, header, body := exchange(t, overHTTP1(from, user), r.method, r.path)
			if code == http.StatusOK {
				body = ""
			}
			return fmt.Sprintf("%d %s %s", code, header.Get("Content-Type"), strings.TrimSpace(body))
		}
		for r := range routes {
			got, want := answer(server.Endpoint, r), answer(reference.Endpoint, r)
			// Which groups are served is for the transcripts of discovery to judge.
			unserved := strings.HasPrefix(r.path, "/apis/") && strings.HasPrefix(want, "200 ") && strings.HasPrefix(got, "404 ") && !slices.Contains(served, r)
			if got != want && !unserved {
				t.Errorf("%s %s as %s:\n got %s\nwant %s", r.method, r.path, user, got, want)
			}
		}
		for _, r := range own {
			if got := answer(server.Endpoint, r); !strings.HasPrefix(got, "403 ") {
				t.Errorf("%s %s as %s: %s, want 403", r.method, r.path, user, got)
			}
		}
	}
}
