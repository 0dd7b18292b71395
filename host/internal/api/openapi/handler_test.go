package openapi

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	openapiv3 "github.com/google/gnostic-models/openapiv3"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	_ "k8s.io/kubernetes/pkg/apis/apps/install"
	_ "k8s.io/kubernetes/pkg/apis/autoscaling/install"
	_ "k8s.io/kubernetes/pkg/apis/core/install"
	generated "k8s.io/kubernetes/pkg/generated/openapi"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

const (
	appsPath = "/openapi/v3/apis/apps/v1"
	passedOn = http.StatusTeapot
)

// testGroups holds namespaces, and deployments with their scale.
func testGroups() []catalog.Group {
	core, apps := schema.GroupVersion{Version: "v1"}, schema.GroupVersion{Group: "apps", Version: "v1"}
	model := &catalog.Model{Creater: legacyscheme.Scheme}
	objects := &registry.Objects{}
	// Documents depend only on which verbs are set, so these are never called.
	var writes struct {
		rest.Updater
		rest.GracefulDeleter
		rest.CollectionDeleter
	}
	return []catalog.Group{
		{Versions: []catalog.Version{{Name: "v1", Resources: []*catalog.Resource{
			{
				GroupVersion: core, Name: "namespaces", Kind: core.WithKind("Namespace"), Model: model, Stored: objects,
				Delete: writes,
			},
		}}}},
		{Name: "apps", Versions: []catalog.Version{{Name: "v1", Resources: []*catalog.Resource{
			{
				GroupVersion: apps, Name: "deployments", Kind: apps.WithKind("Deployment"), Namespaced: true,
				Model: model, Stored: objects, Update: writes, Delete: writes, DeleteCollection: writes,
				DocumentsDeleted: true,
			},
			{
				GroupVersion: apps, Name: "deployments", Subresource: "scale",
				Kind: schema.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"}, Namespaced: true,
				Model: model, Stored: objects,
			},
		}}}},
	}
}

// testHandler also returns how often the definitions were built.
func testHandler(groups []catalog.Group) (http.Handler, *atomic.Int32) {
	builds := &atomic.Int32{}
	counting := func(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		builds.Add(1)
		return generated.GetOpenAPIDefinitions(ref)
	}
	next := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(passedOn) })
	options := Options{Definitions: counting, Scheme: legacyscheme.Scheme, Logger: hclog.NewNullLogger()}
	return Handler(groupversions.Of(catalog.New(groups)), options, next), builds
}

func get(handler http.Handler, target string, headerPairs ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	for i := 0; i < len(headerPairs); i += 2 {
		r.Header.Set(headerPairs[i], headerPairs[i+1])
	}
	handler.ServeHTTP(w, r)
	return w
}

func getJSON[T any](t *testing.T, handler http.Handler, target string) *T {
	t.Helper()
	answer, decoded := get(handler, target), new(T)
	if err := json.Unmarshal(answer.Body.Bytes(), decoded); err != nil {
		t.Fatalf("%s answered %d %.200s: %v", target, answer.Code, answer.Body, err)
	}
	return decoded
}

func hashedURLs(t *testing.T, handler http.Handler) map[string]string {
	t.Helper()
	urls := map[string]string{}
	for path, entry := range getJSON[handler3.OpenAPIV3Discovery](t, handler, v3Path).Paths {
		urls[path] = entry.ServerRelativeURL
	}
	return urls
}

func TestOnlyABodyCausesABuild(t *testing.T) {
	handler, builds := testHandler(testGroups())
	current := hashedURLs(t, handler)["apis/apps/v1"]
	stale := get(handler, appsPath+"?hash=old")
	if stale.Code != http.StatusMovedPermanently || stale.Header().Get("Location") != current {
		t.Errorf("a stale hash got %d to %q, want 301 to %q", stale.Code, stale.Header().Get("Location"), current)
	}
	if got := get(handler, appsPath, "If-None-Match", stale.Header().Get("Etag")); got.Code != http.StatusNotModified {
		t.Errorf("a current ETag got %d, want 304", got.Code)
	}
	if builds.Load() != 0 {
		t.Fatalf("%d builds before any body was asked for", builds.Load())
	}

	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			got := get(handler, current)
			if got.Code != http.StatusOK || got.Header().Get("Cache-Control") != "public, immutable" {
				t.Errorf("the current hash got %d %v", got.Code, got.Header())
			}
		})
	}
	clients.Wait()
	if builds.Load() != 1 {
		t.Errorf("concurrent first requests made %d builds", builds.Load())
	}
}

func TestEveryIndexEntryIsServed(t *testing.T) {
	handler, _ := testHandler(testGroups())
	urls := hashedURLs(t, handler)
	want := []string{
		".well-known/openid-configuration", "api", "api/v1", "apis", "apis/apps", "apis/apps/v1", "openid/v1/jwks",
		"version",
	}
	if len(urls) != len(want) {
		t.Fatalf("the index is %v, want entries for %v", urls, want)
	}
	for _, path := range want {
		if got := get(handler, urls[path]); !strings.Contains(got.Body.String(), `"/`+path+`/":{"get"`) {
			t.Errorf("%s answered %d %.200s", path, got.Code, got.Body)
		}
	}
}

func TestTheIndexIsNotJudgedByItsDate(t *testing.T) {
	handler, _ := testHandler(testGroups())
	date := get(handler, v3Path).Header().Get("Last-Modified")
	if got := get(handler, v3Path, "If-Modified-Since", date); date == "" || got.Code != http.StatusOK {
		t.Errorf("with the date %q: got %d, want 200", date, got.Code)
	}
}

func TestHashesFollowTheRows(t *testing.T) {
	before, _ := testHandler(testGroups())
	groups := testGroups()
	groups[1].Versions[0].Resources[0].Delete = nil
	after, _ := testHandler(groups)
	changed := hashedURLs(t, after)
	for path, url := range hashedURLs(t, before) {
		if differs := changed[path] != url; differs != (path == "apis/apps/v1") {
			t.Errorf("after a change to apps/v1, the hash of %s differs: %t", path, differs)
		}
	}
	if get(before, v2Path).Header().Get("Etag") == get(after, v2Path).Header().Get("Etag") {
		t.Error("the ETag of v2 did not change")
	}
}

func TestEncodings(t *testing.T) {
	handler, _ := testHandler(testGroups())
	reader, err := gzip.NewReader(get(handler, v2Path, "Accept-Encoding", "gzip").Body)
	if err != nil {
		t.Fatal(err)
	}
	if inflated, err := io.ReadAll(reader); err != nil || !bytes.Equal(inflated, get(handler, v2Path).Body.Bytes()) {
		t.Errorf("the gzip body differs from the plain one: %v", err)
	}

	var v2 openapiv2.Document
	answer := get(handler, v2Path, "Accept", "application/com.github.proto-openapi.spec.v2@v1.0+protobuf")
	if err := proto.Unmarshal(answer.Body.Bytes(), &v2); err != nil || v2.GetSwagger() != "2.0" {
		t.Errorf("v2 as protobuf has version %q: %v", v2.GetSwagger(), err)
	}
	if got := answer.Header().Get("Content-Type"); got != "application/com.github.proto-openapi.spec.v2.v1.0+protobuf" {
		t.Errorf("v2 as protobuf is labelled %q", got)
	}
	var v3 openapiv3.Document
	answer = get(handler, "/openapi/v3/apis", "Accept", "application/com.github.proto-openapi.spec.v3.v1.0+protobuf")
	if err := proto.Unmarshal(answer.Body.Bytes(), &v3); err != nil || v3.GetOpenapi() != "3.0.0" {
		t.Errorf("v3 as protobuf has version %q: %v", v3.GetOpenapi(), err)
	}
}

func TestRefusals(t *testing.T) {
	handler, _ := testHandler(testGroups())
	for path, want := range map[string]int{
		v2Path: http.StatusNotAcceptable, appsPath: http.StatusNotAcceptable,
		"/openapi/v3/": http.StatusNotFound, "/openapi/v3/apis/other/v1": http.StatusNotFound,
		"/openapi": passedOn, "/openapi/v2/": passedOn, "/apis": passedOn,
	} {
		if got := get(handler, path, "Accept", "text/html"); got.Code != want {
			t.Errorf("%s got %d, want %d", path, got.Code, want)
		}
	}
}

func TestAFailedBuildIsNotCacheable(t *testing.T) {
	groups := testGroups()
	groups[1].Versions[0].Resources[0].Kind.Kind = "Unregistered"
	handler, _ := testHandler(groups)
	got := get(handler, hashedURLs(t, handler)["apis/apps/v1"])
	if got.Code != http.StatusInternalServerError || !strings.Contains(got.Body.String(), "deployments") ||
		got.Header().Get("Etag") != "" || strings.Contains(got.Header().Get("Cache-Control"), "immutable") {
		t.Errorf("got %d %v %s", got.Code, got.Header(), got.Body)
	}
}
