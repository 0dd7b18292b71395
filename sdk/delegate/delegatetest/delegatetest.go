// Package delegatetest checks that a plugin keeps the delegate contract. It reaches the delegate as
// the host does, through a socket.
package delegatetest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/hostside"
	"github.com/bulkhead-project/bulkhead/sdk/internal/suite"
)

// Subject is a delegate that has started, and whose hooks run or have run.
type Subject struct {
	Delegate delegate.Delegate
	// API is a group version that the delegate owns, or is about to, and Resource is a cluster-wide
	// resource of it that any user can list and watch.
	API      delegate.API
	Resource string
	// Withdraw makes the delegate give up API. It is nil if the delegate's routes never change.
	Withdraw func()
}

// Run runs every check, each on a subject of its own.
func Run(t *testing.T, start func(t *testing.T) Subject) {
	for name, check := range map[string]func(*session){
		"routes are well formed":            (*session).routesAreWellFormed,
		"each follower gets all the routes": (*session).eachFollowerGetsAll,
		"a route is served":                 (*session).routeIsServed,
		"other paths are not found":         (*session).othersAreNotFound,
		"a withdrawal is pushed":            (*session).withdrawalIsPushed,
		"a drain ends watches and routes":   (*session).drainEndsAll,
	} {
		t.Run(name, func(t *testing.T) { check(open(t, start(t))) })
	}
}

type session struct {
	suite.Case
	Subject
	client *hostside.DelegateClient
	// drain returns when the delegate's calls have all ended.
	drain func() error
}

func open(t *testing.T, subject Subject) *session {
	s := &session{Case: suite.Begin(t), Subject: subject}
	s.Ctx = delegate.WithUser(s.Ctx, delegate.User{Name: "tester"})
	var socket string
	socket, s.drain = suite.Serve(t, delegate.ServeListener, subject.Delegate)
	s.client = suite.Dial(t, hostside.DialDelegate, socket)
	return s
}

// follow returns a function that gives the first push, of those not yet taken, that is as wanted.
func (s *session) follow() func(what string, wanted func([]delegate.Route) bool) []delegate.Route {
	pushes := make(chan []delegate.Route)
	go func() {
		defer close(pushes)
		_ = s.client.Routes(s.Ctx, delegate.Host{}, func(routes []delegate.Route) { // The reader reports an early end.
			select {
			case pushes <- routes:
			case <-s.Ctx.Done():
			}
		})
	}()
	return func(what string, wanted func([]delegate.Route) bool) []delegate.Route {
		s.Helper()
		for routes := range pushes {
			if wanted(routes) {
				return routes
			}
		}
		s.Fatalf("no push came in which %s", what)
		return nil
	}
}

func (s *session) owned(routes []delegate.Route) bool {
	return slices.ContainsFunc(routes, func(route delegate.Route) bool {
		return route.API == s.API && !route.Local && !route.Stale
	})
}

func (s *session) awaitAPI() []delegate.Route { return s.follow()("the API is current", s.owned) }

func (s *session) root() string { return "/apis/" + s.API.Group + "/" + s.API.Version }

func (s *session) get(ctx context.Context, path string, code int) io.Reader {
	s.Helper()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil)
	s.Must(err)
	response, err := s.client.RoundTrip(request)
	s.Must(err)
	s.Cleanup(func() { s.Must(response.Body.Close()) })
	if response.StatusCode != code {
		s.Fatalf("GET %s gave %s, want %d", path, response.Status, code)
	}
	return response.Body
}

func (s *session) routesAreWellFormed() {
	seen := map[string]bool{}
	for _, route := range s.awaitAPI() {
		name := route.Group + "/" + route.Version
		if route.Group == "" || route.Version == "" || seen[name] {
			s.Errorf("the route %q is incomplete or repeated", name)
		}
		seen[name] = true
		if len(route.OpenAPIV2) > 0 && !json.Valid(route.OpenAPIV2) {
			s.Errorf("the OpenAPI v2 document of %s is not JSON", name)
		}
		if route.API != s.API {
			continue
		}
		type entry struct{ Resource, Scope string }
		var resources []entry
		err := json.Unmarshal(route.Resources, &resources)
		if err != nil || !slices.Contains(resources, entry{s.Resource, "Cluster"}) {
			s.Errorf("the resources of %s lack %s: %s", name, s.Resource, route.Resources)
		}
		if route.OpenAPIV3Hash != "" {
			s.Must(json.NewDecoder(s.get(s.Ctx, "/openapi/v3"+s.root(), http.StatusOK)).Decode(&struct{}{}))
		}
	}
}

func (s *session) eachFollowerGetsAll() {
	s.awaitAPI()
	if first := s.follow()("there is anything", func([]delegate.Route) bool { return true }); !s.owned(first) {
		s.Errorf("a second follower's first push lacks the API: %+v", first)
	}
}

func (s *session) routeIsServed() {
	s.awaitAPI()
	var list struct{ GroupVersion string }
	s.Must(json.NewDecoder(s.get(s.Ctx, s.root(), http.StatusOK)).Decode(&list))
	if want := s.API.Group + "/" + s.API.Version; list.GroupVersion != want {
		s.Errorf("%s describes %q, want %q", s.root(), list.GroupVersion, want)
	}
	s.get(s.Ctx, s.root()+"/"+s.Resource, http.StatusOK)
}

func (s *session) othersAreNotFound() {
	s.awaitAPI()
	paths := []string{"/", "/apis/", "/api/v1/pods", "/apis/unowned.example.com/v1", s.root() + "0/" + s.Resource}
	for _, path := range paths {
		s.get(s.Ctx, path, http.StatusNotFound)
	}
}

func (s *session) withdrawalIsPushed() {
	if s.Withdraw == nil {
		s.Skip("the routes never change")
	}
	next := s.follow()
	next("the API is current", s.owned)
	s.Withdraw()
	next("the API is gone", func(routes []delegate.Route) bool {
		return !slices.ContainsFunc(routes, func(route delegate.Route) bool { return route.API == s.API })
	})
	s.get(s.Ctx, s.root()+"/"+s.Resource, http.StatusNotFound)
}

func (s *session) drainEndsAll() {
	s.awaitAPI()
	// A watch has no deadline, and its answer must begin although it has no event.
	unbounded, cancel := context.WithCancel(context.WithoutCancel(s.Ctx))
	defer cancel()
	defer context.AfterFunc(s.Ctx, cancel)()
	events := s.get(unbounded, s.root()+"/"+s.Resource+"?watch=true", http.StatusOK)
	if err := s.drain(); err != nil {
		s.Errorf("the drain did not end: %v", err)
	}
	if _, err := io.Copy(io.Discard, events); s.Ctx.Err() != nil {
		s.Errorf("the watch did not end: %v", err)
	}
}
