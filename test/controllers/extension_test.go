package controllers

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
)

const depotVersion = "depot.example.com/v1"

// depot is an extension server with one namespaced resource, for one namespace. It can be taken down.
type depot struct {
	down atomic.Bool

	mu      sync.Mutex
	crates  map[string]metav1.PartialObjectMetadata
	history []crateEvent
	changed chan struct{}
}

type crateEvent struct {
	Type   watch.EventType              `json:"type"`
	Object metav1.PartialObjectMetadata `json:"object"`
}

func (d *depot) record(event watch.EventType, crate metav1.PartialObjectMetadata) metav1.PartialObjectMetadata {
	crate.ResourceVersion = fmt.Sprint(len(d.history) + 1)
	if d.crates[crate.Name] = crate; event == watch.Deleted {
		delete(d.crates, crate.Name)
	}
	d.history = append(d.history, crateEvent{event, crate})
	close(d.changed)
	d.changed = make(chan struct{})
	return crate
}

func (d *depot) answer(w http.ResponseWriter, r *http.Request) any {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := r.PathValue("name")
	crate, found := d.crates[name]
	switch {
	case r.Method == http.MethodPost:
		_ = json.NewDecoder(r.Body).Decode(&crate) // The test checks what it gets.
		crate.Namespace, crate.UID = r.PathValue("namespace"), uuid.NewUUID()
		return d.record(watch.Added, crate)
	case name == "":
		return metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: fmt.Sprint(len(d.history))}, Items: slices.Collect(maps.Values(d.crates))}
	case !found:
		status := apierrors.NewNotFound(schema.GroupResource{Resource: "crates"}, name).Status()
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(http.StatusNotFound)
		return status
	case r.Method == http.MethodDelete:
		return d.record(watch.Deleted, crate)
	case r.Method == http.MethodPatch:
		crate = *crate.DeepCopy()
		_ = json.NewDecoder(r.Body).Decode(&crate) // As above.
		return d.record(watch.Modified, crate)
	}
	return crate
}

func (d *depot) serveCrates(w http.ResponseWriter, r *http.Request) {
	var sent int
	if _, err := fmt.Sscan(r.FormValue("resourceVersion"), &sent); err != nil || r.FormValue("watch") == "" {
		_ = json.NewEncoder(w).Encode(d.answer(w, r))
		return
	}
	for r.Context().Err() == nil {
		d.mu.Lock()
		history, changed := d.history, d.changed
		d.mu.Unlock()
		for ; sent < len(history); sent++ {
			_ = json.NewEncoder(w).Encode(history[sent])
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
		}
	}
}

func startDepot(c cluster) *depot {
	d, routes := &depot{crates: map[string]metav1.PartialObjectMetadata{}, changed: make(chan struct{})}, http.NewServeMux()
	for _, path := range []string{"/crates", "/namespaces/{namespace}/crates", "/namespaces/{namespace}/crates/{name}"} {
		routes.HandleFunc("/apis/"+depotVersion+path, d.serveCrates)
	}
	routes.HandleFunc("/apis/"+depotVersion, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(metav1.APIResourceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: depotVersion,
			APIResources: []metav1.APIResource{{Name: "crates", Kind: "Crate", Namespaced: true, Verbs: []string{"create", "get", "list", "watch", "patch", "delete"}}},
		})
	})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); d.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	server.StartTLS()
	c.t.Cleanup(func() {
		c.check(c.Stop()) // That ends its watch.
		server.Close()
	})
	c.namespace = metav1.NamespaceDefault
	c.create("v1", "Service", "depot", "", "spec: {type: ExternalName, externalName: localhost}")
	c.create("apiregistration.k8s.io/v1", "APIService", "v1.depot.example.com", "", fmt.Sprintf(
		"spec: {group: depot.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: depot, port: %d}}",
		server.Listener.Addr().(*net.TCPAddr).Port)).awaitText("all checks passed")
	return d
}

func TestWithAnExtensionServer_Slow(t *testing.T) {
	t.Parallel()
	c := start(t)
	d := startDepot(c)

	top := c.configMap("top")
	middle := c.create(depotVersion, "Crate", "middle", ownedBy(top), "")
	bottom := c.configMap("bottom", ownedBy(middle))
	top.delete(background)
	c.awaitGone(middle, bottom)

	// While the server is down, nothing that it may have a part in is finished.
	owner := c.configMap("owner")
	crate := c.create(depotVersion, "Crate", "crate", ownedBy(owner), "")
	d.down.Store(true)
	child := c.configMap("child", ownedBy(object{apiVersion: depotVersion, kind: "Crate", name: "never", uid: "never"}))
	owner.delete(orphan)
	c.settle()
	c.wantPresent(owner, child)
	d.down.Store(false)
	c.awaitGone(owner, child)
	if orphaned := crate.get(); orphaned == nil || len(orphaned.GetOwnerReferences()) > 0 {
		t.Fatalf("the orphan is %v", orphaned)
	}

	d.down.Store(true)
	c.own().delete(background)
	c.own().awaitText("depot.example.com")
	d.down.Store(false)
	c.awaitGone(c.own(), crate)
}
