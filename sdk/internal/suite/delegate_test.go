package suite_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/delegate/delegatetest"
)

var shopAPI = delegate.API{Group: "shop.example.com", Version: "v1"}

// shop is a delegate with one route, which it owns until open ends.
type shop struct {
	flaw string
	open context.Context
}

func (s shop) Routes(ctx context.Context, _ delegate.Host, push func([]delegate.Route)) error {
	routes := []delegate.Route{{API: shopAPI, Resources: []byte(`[{"resource":"wares","scope":"Cluster"}]`)}}
	switch s.flaw {
	case "repeats a route":
		routes = append(routes, routes[0])
	case "pushes before it knows":
		push(nil)
	}
	push(routes)
	select {
	case <-s.open.Done():
		push(nil)
	case <-ctx.Done():
	}
	return nil
}

func (s shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	below, owned := strings.CutPrefix(r.URL.Path, "/apis/shop.example.com/v1")
	owned = owned && (below == "" || below[0] == '/' || s.flaw == "matches by prefix")
	if !owned || s.open.Err() != nil && s.flaw != "serves what it withdrew" {
		http.NotFound(w, r)
		return
	}
	_, _ = io.WriteString(w, `{"groupVersion":"shop.example.com/v1"}`)
	if r.URL.Query().Has("watch") {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

func runDelegateSuite(t *testing.T, flaw string) {
	delegatetest.Run(t, func(t *testing.T) delegatetest.Subject {
		open, withdraw := context.WithCancel(t.Context())
		return delegatetest.Subject{Delegate: shop{flaw, open}, API: shopAPI, Resource: "wares", Withdraw: withdraw}
	})
}

func TestTheDelegateSuitePassesNoFlaw(t *testing.T) { runDelegateSuite(t, "") }

func TestTheDelegateSuiteRejects(t *testing.T) {
	rejects(t, runDelegateSuite,
		flaw{"repeats a route", "routes are well formed", "incomplete or repeated"},
		flaw{"pushes before it knows", "each follower gets all the routes", "first push lacks the API"},
		flaw{"matches by prefix", "other paths are not found", "v10/wares gave 200 OK"},
		flaw{"serves what it withdrew", "a withdrawal is pushed", "v1/wares gave 200 OK"},
	)
}
