package crd

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/go-hclog"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

func TestAPathThatMayYetAppearGets503(t *testing.T) {
	objects := store.New(store.Options{Backend: memory.New(), Prefix: "/registry", Logger: hclog.NewNullLogger()})
	status := &catalog.Resource{
		GroupVersion: apiextensionsv1.SchemeGroupVersion, Name: "customresourcedefinitions", Subresource: "status",
		Stored: registry.New(objects.Collection(store.Kind{Prefix: "definitions"}), registry.Rules{}),
	}
	builtin := catalog.New([]catalog.Group{{Versions: []catalog.Version{{Resources: []*catalog.Resource{status}}}}})
	service := New(Options{Builtin: builtin, Store: objects, Logger: hclog.NewNullLogger()})
	handler := service.Handler(nil, http.NotFoundHandler())
	expect := func(path string, code int) {
		t.Helper()
		r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		info, err := (&request.RequestInfoFactory{APIPrefixes: sets.NewString("apis")}).NewRequestInfo(r)
		if err != nil {
			t.Fatal(err)
		}
		handler.ServeHTTP(w, r.WithContext(request.WithRequestInfo(r.Context(), info)))
		retries := w.Header().Get("Retry-After") != ""
		if w.Code != code || retries != (code == http.StatusServiceUnavailable) {
			t.Errorf("%s gave %d with %v, want %d", path, w.Code, w.Header(), code)
		}
	}
	mayAppear := []string{"/apis/example.com", "/apis/example.com/v1", "/apis/example.com/v1/widgets/one"}
	for _, path := range mayAppear {
		expect(path, http.StatusServiceUnavailable)
	}
	expect("/other", http.StatusNotFound)

	go service.Run(t.Context())
	if err := service.WaitSynced(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, path := range mayAppear {
		expect(path, http.StatusNotFound)
	}
}

func TestALaggingWatchIsOwedAllUpToTheDeletion(t *testing.T) {
	r := newRig(t)
	r.define(established("widgets", 1))
	watched := r.service.indexed("widgets.example.com")
	r.define(established("widgets", 2))
	r.define(established("widgets", 3))
	deleted := r.put(watched.Name, nil)
	namesake := established("widgets", 1)
	namesake.UID = "another"
	r.define(namesake)
	next, last, err := r.service.successor(watched, endpointKey{version: "v1"})
	if next != nil || last != deleted || err != nil {
		t.Errorf("got %v, %d, %v, want the watch to end at %d", next, last, err, deleted)
	}
}
