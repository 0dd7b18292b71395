package delegated

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

// scripted pushes what it is sent, and answers every request with 418.
type scripted struct {
	routes chan []delegate.Route
	hosts  chan delegate.Host
}

func (s scripted) Routes(ctx context.Context, host delegate.Host, push func([]delegate.Route)) error {
	s.hosts <- host
	for {
		select {
		case routes := <-s.routes:
			push(routes)
		case <-ctx.Done():
			return nil
		}
	}
}

func (scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(http.StatusTeapot)
	_, _ = io.WriteString(w, r.RequestURI)
}

type rig struct {
	*testing.T
	*Plugins
	scripted
	socket  string
	view    *groupversions.View
	handler http.Handler
	// synced runs the plugin's hook.
	synced func(context.Context) error
}

func newRig(t *testing.T) *rig {
	dir, err := os.MkdirTemp("", "delegation")
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{T: t, socket: filepath.Join(dir, "socket"), scripted: scripted{make(chan []delegate.Route), make(chan delegate.Host, 10)}}
	builtin := catalog.New([]catalog.Group{{Name: "apps", Priority: 5, Versions: []catalog.Version{{Name: "v1", Priority: 6}}}})
	published := &groupversions.Directory{}
	plugin := func(string) *pluginhost.Handle { return &pluginhost.Handle{Socket: r.socket} }
	r.Plugins = New(Options{Builtin: builtin, Directory: published, Plugin: plugin, Logger: hclog.NewNullLogger()})
	t.Cleanup(func() {
		r.Close()
		_ = os.RemoveAll(dir)
	})
	r.view, r.handler = published.View([]string{"mine"}), r.Handler("mine", r.UnlessUnsynced(http.NotFoundHandler()))
	r.synced = r.Use([]string{"mine"}, []byte("first")).Hooks[0].Run
	return r
}

// launch serves the plugin until the function that it returns is called.
func (r *rig) launch() func() {
	listener, err := net.Listen("unix", r.socket)
	if err != nil {
		r.Fatal(err)
	}
	ctx, cancel := context.WithCancel(r.Context())
	var server sync.WaitGroup
	server.Go(func() { _ = delegate.ServeListener(ctx, listener, r.scripted) })
	r.Cleanup(server.Wait)
	return func() {
		cancel()
		server.Wait()
	}
}

func (r *rig) sync(routes ...delegate.Route) {
	go func() { r.routes <- routes }()
	if err := r.synced(r.Context()); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) expect(ctx context.Context, code int, paths ...string) {
	r.Helper()
	for _, path := range paths {
		got := httptest.NewRecorder()
		if r.handler.ServeHTTP(got, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil)); got.Code != code {
			r.Errorf("%s gave %d %s, want %d", path, got.Code, got.Body, code)
		}
	}
}

func route(group string) delegate.Route {
	return delegate.Route{API: delegate.API{Group: group, Version: "v1"}}
}

func TestAPathThatMayYetAppearIsNotA404(t *testing.T) {
	r := newRig(t)
	r.launch()
	r.expect(t.Context(), http.StatusServiceUnavailable, "/apis/shop/v1/widgets/one", "/apis/shop")
	r.expect(t.Context(), http.StatusNotFound, "/api/v1/absent", "/absent")
	r.sync()
	r.expect(t.Context(), http.StatusNotFound, "/apis/shop/v1/widgets/one")
}

func TestRequestsWaitForANewPluginsRoutes(t *testing.T) {
	r := newRig(t)
	r.options.Timeout = time.Minute
	r.launch()
	r.expect(identity.With(t.Context(), identity.Plugin("mine")), http.StatusServiceUnavailable, "/apis/shop/v1/widgets")

	var arrived, answered sync.WaitGroup
	unclaimed := r.UnlessUnsynced(http.NotFoundHandler())
	r.handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		arrived.Done()
		r.WholeGroupList(unclaimed).ServeHTTP(w, request)
	})
	for path, code := range map[string]int{"/apis/shop/v1/widgets": http.StatusTeapot, "/apis/other/v1": http.StatusNotFound, "/apis": http.StatusNotFound} {
		arrived.Add(1)
		answered.Go(func() { r.expect(t.Context(), code, path) })
	}
	arrived.Wait()
	r.sync(route("shop"))
	answered.Wait()
}

func TestWhatARouteCanClaim(t *testing.T) {
	r := newRig(t)
	r.launch()
	local := route("local")
	local.Local = true
	r.sync(route("shop"), route("apps"), route(""), route("apiregistration.k8s.io"), route("../x"), local)
	r.expect(t.Context(), http.StatusTeapot, "/apis/shop/v1", "/apis/shop/v1/", "/apis/shop/v1/widgets", "/apis/apps/v1/deployments")
	r.expect(t.Context(), http.StatusNotFound,
		"/apis/shop", "/apis/shop/v10", "/shop/v1", "/api/v1/pods", "/apis//v1/pods", "/apis/apiregistration.k8s.io/v1/apiservices", "/apis/local/v1")

	internal := identity.With(t.Context(), identity.Host())
	r.expect(internal, http.StatusTeapot, "/apis/shop/v1/widgets")
	r.expect(internal, http.StatusNotFound, "/apis/apps/v1/deployments")
	if groups := r.view.Snapshot().Groups; len(groups) != 2 {
		t.Errorf("discovery has %+v, want apps and shop", groups)
	}
}

func TestRoutesOutlastTheProcessButNotItsRemoval(t *testing.T) {
	r := newRig(t)
	stop := r.launch()
	r.sync(route("shop"))
	stop()
	r.expect(t.Context(), http.StatusNotFound, "/apis/other/v1/things")
	impatient, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	r.expect(impatient, http.StatusServiceUnavailable, "/apis/shop/v1/widgets")

	var waiting sync.WaitGroup
	waiting.Go(func() { r.expect(t.Context(), http.StatusTeapot, "/apis/shop/v1/widgets") })
	r.launch()
	waiting.Wait()
	if len(r.view.Snapshot().Groups) != 1 {
		t.Error("discovery lost the API during the restart")
	}

	r.Use(nil, nil)
	r.expect(t.Context(), http.StatusNotFound, "/apis/shop/v1/widgets")
	if len(r.view.Snapshot().Groups) != 0 {
		t.Error("discovery kept the API of a plugin that is gone")
	}
}

func TestNewClientCAsReachThePlugin(t *testing.T) {
	r := newRig(t)
	r.launch()
	r.sync()
	if host := <-r.hosts; string(host.ClientCAs) != "first" || host.Builtin[0] != (delegate.API{Group: "apps", Version: "v1", GroupPriority: 5, VersionPriority: 6}) {
		t.Errorf("the plugin was told %+v", host)
	}
	if err := r.Use([]string{"mine"}, []byte("second")).Hooks[0].Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if host := <-r.hosts; string(host.ClientCAs) != "second" {
		t.Errorf("the plugin was told %+v", host)
	}
}

func TestDocumentsAreCutDownToTheRoute(t *testing.T) {
	r := newRig(t)
	r.launch()
	shop, broken := route("shop"), route("broken")
	shop.OpenAPIV2 = []byte(`{"swagger": "2.0", "definitions": {"Widget": {"type": "object"}, "Pod": {"type": "string"}}, "paths": {
		"/apis/shop/v1/widgets": {"get": {"responses": {"200": {"schema": {"$ref": "#/definitions/Widget"}}}}, "produces": ["application/json"]},
		"/api/v1/pods": {"get": {"responses": {"200": {"schema": {"$ref": "#/definitions/Pod"}}}}}}}`)
	broken.OpenAPIV2, broken.Resources = []byte(`{"paths": 7}`), []byte(`{}`)
	r.sync(shop, broken)
	groups := r.view.Snapshot().Groups

	converted, err := groups[1].Versions[0].OpenAPI.V3(t.Context())
	if text := string(converted); err != nil || !strings.Contains(text, `"schemas":{"Widget"`) || strings.Contains(text, "pods") {
		t.Errorf("got %s, %v", text, err)
	}
	if _, err := groups[0].Versions[0].OpenAPI.V2(t.Context()); err == nil || groups[0].Versions[0].Discovery().Freshness != "Stale" {
		t.Error("documents that can't be read passed for good ones")
	}
}

func TestTheGroupListWaitsForTheFirstRoutes(t *testing.T) {
	r := newRig(t)
	r.handler = r.WholeGroupList(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	r.launch()
	r.expect(t.Context(), http.StatusServiceUnavailable, "/apis", "/apis/")
	r.expect(identity.With(t.Context(), identity.Plugin("controllers")), http.StatusServiceUnavailable, "/apis")
	r.expect(identity.With(t.Context(), identity.Plugin("mine")), http.StatusOK, "/apis")
	r.expect(identity.With(t.Context(), identity.Host()), http.StatusOK, "/apis")
	r.expect(t.Context(), http.StatusOK, "/api", "/apis/apps/v1")
	r.sync()
	r.expect(t.Context(), http.StatusOK, "/apis")
}
