package discovery

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

const (
	aggregatedJSON = runtime.ContentTypeJSON + aggregatedParameters
	passedOn       = http.StatusTeapot
)

func testHandler() http.Handler {
	core, apps := schema.GroupVersion{Version: "v1"}, schema.GroupVersion{Group: "apps", Version: "v2"}
	stored := &registry.Objects{}
	served := catalog.New([]catalog.Group{
		{Versions: []catalog.Version{{Name: "v1", Resources: []*catalog.Resource{
			{GroupVersion: core, Name: "nodes", Singular: "node", Kind: core.WithKind("Node"), Stored: stored},
		}}}},
		{Name: "apps", Versions: []catalog.Version{{Name: "v2", Resources: []*catalog.Resource{
			{
				GroupVersion: apps, Name: "sets", Subresource: "scale",
				Kind: schema.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"}, Namespaced: true,
				Stored: stored,
			},
			{
				GroupVersion: apps, Name: "sets", Singular: "set", ShortNames: []string{"s"},
				Categories: []string{"all"}, StorageVersionHash: "h", Kind: apps.WithKind("Set"), Namespaced: true,
				Stored: stored,
			},
		}}, {Name: "v1"}}},
	})
	next := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(passedOn) })
	return Handler(groupversions.Of(served), Options{ServerAddress: "127.0.0.1:6443"}, next)
}

func ask(handler http.Handler, method, target string, headerPairs ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	for i := 0; i < len(headerPairs); i += 2 {
		r.Header.Set(headerPairs[i], headerPairs[i+1])
	}
	handler.ServeHTTP(w, r)
	return w
}

func TestPlainDocuments(t *testing.T) {
	const apps = `"name":"apps","versions":[{"groupVersion":"apps/v2","version":"v2"},` +
		`{"groupVersion":"apps/v1","version":"v1"}],` +
		`"preferredVersion":{"groupVersion":"apps/v2","version":"v2"}`
	handler := testHandler()
	for path, want := range map[string]string{
		"/api": `{"kind":"APIVersions","versions":["v1"],` +
			`"serverAddressByClientCIDRs":[{"clientCIDR":"0.0.0.0/0","serverAddress":"127.0.0.1:6443"}]}`,
		"/api/v1": `{"kind":"APIResourceList","groupVersion":"v1","resources":[` +
			`{"name":"nodes","singularName":"node","namespaced":false,"kind":"Node","verbs":["get","list","watch"]}]}`,
		"/apis":      `{"kind":"APIGroupList","apiVersion":"v1","groups":[{` + apps + `}]}`,
		"/apis/apps": `{"kind":"APIGroup","apiVersion":"v1",` + apps + `}`,
		"/apis/apps/v2": `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"apps/v2","resources":[` +
			`{"name":"sets","singularName":"set","namespaced":true,"kind":"Set","verbs":["get","list","watch"],` +
			`"shortNames":["s"],"categories":["all"],"storageVersionHash":"h"},` +
			`{"name":"sets/scale","singularName":"","namespaced":true,` +
			`"group":"autoscaling","version":"v1","kind":"Scale","verbs":["get"]}]}`,
	} {
		for _, target := range []string{path, path + "/"} {
			if got := ask(handler, http.MethodGet, target).Body.String(); got != want+"\n" {
				t.Errorf("%s:\n got %s\nwant %s", target, got, want)
			}
		}
	}
}

func TestAggregatedDocumentInEveryEncoding(t *testing.T) {
	const want = `[{"metadata":{"name":"apps"},"versions":[{"version":"v2","resources":[{"resource":"sets",` +
		`"responseKind":{"group":"","version":"","kind":"Set"},"scope":"Namespaced","singularResource":"set",` +
		`"verbs":["get","list","watch"],"shortNames":["s"],"categories":["all"],"subresources":[` +
		`{"subresource":"scale",` +
		`"responseKind":{"group":"autoscaling","version":"v1","kind":"Scale"},"verbs":["get"]}]}],` +
		`"freshness":"Current"},` +
		`{"version":"v1","freshness":"Current"}]}]`
	scheme := runtime.NewScheme()
	if err := apidiscoveryv2.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	handler := testHandler()
	for _, info := range serializer.NewCodecFactory(scheme).SupportedMediaTypes() {
		answer := ask(handler, http.MethodGet, "/apis", "Accept", info.MediaType+aggregatedParameters)
		var list apidiscoveryv2.APIGroupDiscoveryList
		if err := runtime.DecodeInto(info.Serializer, answer.Body.Bytes(), &list); err != nil {
			t.Fatalf("%s: %v", info.MediaType, err)
		}
		if got, err := json.Marshal(list.Items); err != nil || string(got) != want {
			t.Errorf("%s: %v\n got %s\nwant %s", info.MediaType, err, got, want)
		}
	}
}

func TestNegotiationAndRouting(t *testing.T) {
	const beta = "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList"
	handler := testHandler()
	for _, test := range []struct {
		method, path, accept string
		code                 int
		contentType, body    string
	}{
		{"GET", "/apis", aggregatedJSON + ";profile=nopeer,application/json", 200, aggregatedJSON, `"apps"`},
		{"GET", "/apis", "application/json," + aggregatedJSON, 200, aggregatedJSON, `"apps"`},
		{"GET", "/apis", beta + ",application/json", 200, "application/json", `"APIGroupList"`},
		{"GET", "/api/", aggregatedJSON, 200, aggregatedJSON, `"nodes"`},
		{"GET", "/api?pretty=true", "", 200, "application/json", "{\n  \"kind\""},
		{"GET", "/api", "", 200, "application/json", `{"kind"`},
		{"GET", "/api/v1", "application/yaml", 200, "application/yaml", "groupVersion: v1\n"},
		{"POST", "/apis/apps", "", 200, "application/json", `"APIGroup"`},
		{"POST", "/apis/apps/v2", "", 405, "application/json", "does not allow this method"},
		{"GET", "/apis", beta, 406, "application/json", "only the following media types"},
		{"GET", "/apis/", aggregatedJSON, 406, "application/json", "only the following media types"},
		{"GET", "/api/v1", aggregatedJSON, 406, "application/json", "only the following media types"},
		{"GET", "/api/v1", "text/html", 406, "application/json", "Available representations"},
		{"GET", "/", "", passedOn, "", ""},
		{"GET", "/api/v2", "", passedOn, "", ""},
		{"GET", "/apis/other", "", passedOn, "", ""},
		{"GET", "/apis/apps/v3", "", passedOn, "", ""},
		{"GET", "/apis/apps/v2/sets", "", passedOn, "", ""},
	} {
		got := ask(handler, test.method, test.path, "Accept", test.accept)
		if got.Code != test.code || got.Header().Get("Content-Type") != test.contentType ||
			!strings.Contains(got.Body.String(), test.body) {
			t.Errorf("%+v: got %d %s %s", test, got.Code, got.Header().Get("Content-Type"), got.Body)
		}
	}
	got := ask(handler, http.MethodGet, "/api", "Content-Type", "text/plain")
	if got.Code != http.StatusUnsupportedMediaType {
		t.Errorf("a text body got %d, want 415", got.Code)
	}
}

func TestAggregatedRevalidation(t *testing.T) {
	handler := testHandler()
	header := ask(handler, http.MethodGet, "/apis", "Accept", aggregatedJSON).Header()
	if header.Get("Vary") != "Accept" || header.Get("Cache-Control") != "public" {
		t.Errorf("cache headers are %v", header)
	}
	for path, want := range map[string]int{"/apis": http.StatusNotModified, "/api": http.StatusOK} {
		got := ask(handler, http.MethodGet, path, "Accept", aggregatedJSON, "If-None-Match", header.Get("Etag"))
		if got.Code != want {
			t.Errorf("%s with the ETag of /apis got %d, want %d", path, got.Code, want)
		}
	}
}

func TestEachFormatIsEncodedOnce(t *testing.T) {
	builds := 0
	doc := newDocument(func() runtime.Object { builds++; return &metav1.APIGroup{} })
	for range 3 {
		for _, offer := range offers {
			if _, err := doc.encode(respond.Media{SerializerInfo: offer}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if builds != len(offers) {
		t.Errorf("built %d times for %d formats", builds, len(offers))
	}
}
