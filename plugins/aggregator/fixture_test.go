package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/client-go/util/cert"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

const (
	services       = "/api/v1/namespaces/ns/services"
	endpointSlices = "/apis/discovery.k8s.io/v1/namespaces/ns/endpointslices"
	configMaps     = "/api/v1/namespaces/kube-system/configmaps"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waiting until %s", what)
		}
	}
}

// cluster is an API with no rules and no history: a watch that resumes gets 410.
type cluster struct {
	socket string
	// writing makes each write one step.
	writing sync.Mutex

	mutex    sync.Mutex
	objects  map[string]string
	watchers map[chan string]string
	writes   []string
	// held is a collection whose watches are refused.
	held string
	// contested holds the paths whose next write gets a conflict.
	contested map[string]bool
}

func newCluster(t *testing.T) *cluster {
	dir := must(os.MkdirTemp("", "api"))
	c := &cluster{
		socket: filepath.Join(dir, "socket"), objects: map[string]string{}, watchers: map[chan string]string{},
	}
	server, listener := &http.Server{Handler: c}, must(net.Listen("unix", c.socket))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _, _ = server.Close(), os.RemoveAll(dir) })
	return c
}

func (c *cluster) locked(change func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	change()
}

func (c *cluster) get(path string) (object string) {
	c.locked(func() { object = c.objects[path] })
	return object
}

func (c *cluster) put(collection, object string) {
	var named struct{ Metadata kube.Metadata }
	_ = json.Unmarshal([]byte(object), &named)
	if _, below, found := strings.Cut(collection, "/namespaces/"); found {
		placement := fmt.Appendf(nil, `{"metadata": {"namespace": %q}}`, path.Dir(below))
		object = string(must(jsonpatch.MergePatch([]byte(object), placement)))
	}
	c.locked(func() {
		c.objects[collection+"/"+named.Metadata.Name] = object
		c.tell(collection, "MODIFIED", object)
	})
}

func (c *cluster) remove(name string) {
	c.locked(func() {
		if object, found := c.objects[name]; found {
			delete(c.objects, name)
			c.tell(path.Dir(name), "DELETED", object)
		}
	})
}

func event(kind, object string) string {
	return fmt.Sprintf(`{"type": %q, "object": %s}`, kind, object)
}

func (c *cluster) tell(collection, kind, object string) {
	for events, watched := range c.watchers {
		if watched == collection {
			events <- event(kind, object)
		}
	}
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, name := must(io.ReadAll(r.Body)), strings.TrimSuffix(r.URL.Path, "/status")
	if r.Method == http.MethodGet {
		c.watch(w, r)
		return
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	var contested bool
	c.locked(func() {
		c.writes, contested = append(c.writes, r.Method+" "+r.URL.Path), c.contested[r.URL.Path]
		delete(c.contested, r.URL.Path)
	})
	current := c.get(name)
	switch {
	case contested:
		w.WriteHeader(http.StatusConflict)
	case r.Method == http.MethodPost:
		c.put(name, string(body))
	case r.Method == http.MethodDelete:
		c.remove(name)
	case current != "":
		c.put(path.Dir(name), string(must(jsonpatch.MergePatch([]byte(current), body))))
	}
}

func (c *cluster) watch(w http.ResponseWriter, r *http.Request) {
	events := make(chan string, 2000)
	defer c.locked(func() { delete(c.watchers, events) })
	c.locked(func() {
		if r.URL.Path == c.held || r.URL.Query().Get("resourceVersion") != "" {
			events <- event("ERROR", `{"code": 410}`)
			return
		}
		// This one does not end the initial events.
		events <- event("BOOKMARK", `{"metadata": {"resourceVersion": "1"}}`)
		for name, object := range c.objects {
			if path.Dir(name) == r.URL.Path {
				events <- event("ADDED", object)
			}
		}
		events <- event("BOOKMARK", `{"metadata": {"resourceVersion": "1",
			"annotations": {"k8s.io/initial-events-end": "true"}}}`)
		c.watchers[events] = r.URL.Path
	})
	for {
		select {
		case next := <-events:
			_, _ = io.WriteString(w, next)
			w.(http.Flusher).Flush()
		case <-r.Context().Done():
			return
		}
	}
}

// rig is the plugin, a cluster and an extension server. Whatever address the plugin dials, it
// reaches that server on loopback.
type rig struct {
	*cluster
	plugin.Instance[delegate.Delegate]
	t        *testing.T
	dataDir  string
	caBundle string
	address  string
	dialed   []string
}

func selfSigned(name string) ([]byte, *ecdsa.PrivateKey) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	return must(cert.EncodeCertificates(must(cert.NewSelfSignedCACert(cert.Config{CommonName: name}, key)))), key
}

func newRig(t *testing.T, extra http.HandlerFunc) *rig {
	chain, key := selfSigned("shop.ns.svc")
	server := httptest.NewUnstartedServer(shop(extra))
	leaf := must(cert.ParseCertsPEM(chain))[0].Raw
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: key}},
		ClientAuth:   tls.RequireAnyClientCert,
	}
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return &rig{
		cluster: newCluster(t), t: t, dataDir: t.TempDir(),
		caBundle: base64.StdEncoding.EncodeToString(chain), address: server.Listener.Addr().String(),
	}
}

// shop has only the older forms of discovery and OpenAPI.
func shop(extra http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/apis/shop.example.com/v1":
			_, _ = io.WriteString(w, `{"groupVersion": "shop.example.com/v1", "resources": [
				{"name": "widgets/scale", "group": "autoscaling", "version": "v1", "kind": "Scale", "verbs": ["get"]},
				{"name": "widgets", "singularName": "widget", "kind": "Widget", "verbs": ["list"],
					"shortNames": ["wg"]}]}`)
		case "/openapi/v2":
			_, _ = io.WriteString(w, `{"swagger": "2.0"}`)
		case "/apis", "/openapi/v3":
			http.NotFound(w, r)
		case "/apis/shop.example.com/v1/widgets":
			w.(http.Flusher).Flush()
			if r.URL.Query().Has("watch") {
				<-r.Context().Done()
			}
		default:
			extra(w, r)
		}
	}
}

var shopAPI = delegate.API{Group: "shop.example.com", Version: "v1", GroupPriority: 100, VersionPriority: 10}

const shopService = api.APIServices + "/v1.shop.example.com"

// register names the Service, with trust as further fields of the spec.
func (r *rig) register(service, trust string) {
	r.put(api.APIServices, fmt.Sprintf(`{"metadata": {"name": "v1.shop.example.com"},
		"spec": {"group": "shop.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 10,
		"service": {"namespace": "ns", "name": %q, "port": 443}, %s}}`, service, trust))
}

func (r *rig) trusted() string { return fmt.Sprintf(`"caBundle": %q`, r.caBundle) }

func (r *rig) openShop() {
	r.put(services, `{"metadata": {"name": "shop"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}`)
	r.register("shop", r.trusted())
}

// start runs the plugin, its gating hook and its tasks.
func (r *rig) start(routing string) {
	settings := config.Defaults()
	settings.Routing = routing
	env := plugin.Env{
		Logger: hclog.NewNullLogger(), Metrics: prometheus.NewRegistry(),
		DataDir: r.dataDir, API: plugin.API{Socket: r.socket},
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		r.locked(func() { r.dialed = append(r.dialed, address) })
		return new(net.Dialer).DialContext(ctx, network, r.address)
	}
	r.Instance = must(startDialing(r.t.Context(), env, settings, dial))
	stop := r.Stop
	r.t.Cleanup(func() { _ = stop(context.Background()) })
	must(0, r.Hooks[0].Run(r.t.Context()))
	var tasks sync.WaitGroup
	r.t.Cleanup(tasks.Wait)
	for _, task := range r.Tasks {
		tasks.Go(func() { must(0, task.Run(r.t.Context())) })
	}
}

// introduce plays the host, and returns a function that waits for the remaining hooks.
func (r *rig) introduce(host delegate.Host) func() {
	service := r.Service
	go func() { _ = service.Routes(r.t.Context(), host, func([]delegate.Route) {}) }()
	var hooks sync.WaitGroup
	for _, hook := range r.Hooks[1:] {
		hooks.Go(func() { must(0, hook.Run(r.t.Context())) })
	}
	return hooks.Wait
}

func (r *rig) await(path, text string) {
	r.t.Helper()
	eventually(r.t, path+" has "+text, func() bool { return strings.Contains(r.get(path), text) })
}

func (r *rig) awaitGone(path string) {
	r.t.Helper()
	eventually(r.t, path+" is gone", func() bool { return r.get(path) == "" })
}

func (r *rig) send(request *http.Request) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	r.Service.ServeHTTP(recorder, request)
	return recorder
}

func (r *rig) addresses() (dialed []string) {
	r.locked(func() { dialed = slices.Compact(slices.Sorted(slices.Values(r.dialed))) })
	return dialed
}

// published returns the ConfigMap's data.
func (r *rig) published() map[string]string {
	var trust api.ConfigMap
	_ = json.Unmarshal([]byte(r.get(configMaps+"/extension-apiserver-authentication")), &trust)
	return trust.Data
}

func poolOf(bundle string) *x509.CertPool { return must(cert.NewPoolFromBytes([]byte(bundle))) }
