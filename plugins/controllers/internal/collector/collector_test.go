package collector

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/mirror"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

func serve(t *testing.T, handler http.HandlerFunc) *api.Client {
	dir, err := os.MkdirTemp("", "api") // The test's own folder is too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return api.New(plugin.API{Socket: socket})
}

// In every case the mirror says that the owner is gone.
func TestOnlyTheServersWordDeletes(t *testing.T) {
	const absent = `{"kind":"Status","code":404,"reason":"NotFound","details":{"name":"owner"}}`
	const unnamed = `{"kind":"Status","code":404,"reason":"NotFound","details":{}}`
	const owned = `"uid":"child",
		"ownerReferences":[{"apiVersion":"example.com/v1","kind":"Widget","name":"owner","uid":"owner"}]`
	replaced := strings.Replace(owned, "child", "successor", 1)
	for name, test := range map[string]struct {
		freshness, child string
		ownerCode        int
		owner            string
		deletes, fails   bool
	}{
		"the owner is absent":         {"Current", owned, 404, absent, true, false},
		"the owner has another UID":   {"Current", owned, 200, `{"metadata":{"uid":"other"}}`, true, false},
		"the owner exists":            {"Current", owned, 200, `{"metadata":{"uid":"owner"}}`, false, false},
		"the owner's path is missing": {"Current", owned, 404, unnamed, false, true},
		"a proxy answers":             {"Current", owned, 404, "404 page not found", false, true},
		"the owner's server fails":    {"Current", owned, 503, "", false, true},
		"discovery is stale":          {"Stale", owned, 404, absent, false, true},
		"the child was orphaned":      {"Current", `"uid":"child"`, 404, absent, false, false},
		"the child was replaced":      {"Current", replaced, 404, absent, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			writes := make(chan string, 10)
			client := serve(t, func(w http.ResponseWriter, r *http.Request) {
				const group = `{"items":[{"metadata":{"name":%q},"versions":[{"version":"v1","freshness":%q,
					"resources":[{"resource":%q,"responseKind":{"kind":%q},"scope":"Namespaced","verbs":["get"]}]}]}]}`
				answer := ""
				switch r.Method + " " + r.URL.Path {
				case "GET /api":
					answer = fmt.Sprintf(group, "", "Current", "secrets", "Secret")
				case "GET /apis":
					answer = fmt.Sprintf(group, "example.com", test.freshness, "widgets", "Widget")
				case "GET /api/v1/namespaces/space/secrets/child":
					answer = `{"metadata":{"namespace":"space","name":"child","resourceVersion":"7",` +
						test.child + `}}`
				case "GET /apis/example.com/v1/namespaces/space/widgets/owner":
					w.WriteHeader(test.ownerCode)
					answer = test.owner
				default:
					body, _ := io.ReadAll(r.Body)
					writes <- r.Method + " " + string(body)
				}
				_, _ = io.WriteString(w, answer)
			})
			m := mirror.New()
			c := New(mirror.Env{
				Mirror: m, Client: client, Discovery: api.NewDiscovery(client), Logger: hclog.NewNullLogger(),
			})
			secret := schema.GroupVersionKind{Version: "v1", Kind: "Secret"}
			m.Set("key", mirror.Summarize("key", secret, &metav1.ObjectMeta{
				Namespace: "space", Name: "child", UID: "child",
				OwnerReferences: []metav1.OwnerReference{{UID: "owner"}},
			}))
			if err := c.reconcile(t.Context(), "child"); (err != nil) != test.fails {
				t.Errorf("the error is %v", err)
			}
			close(writes)
			write := <-writes
			guarded := strings.HasPrefix(write, "DELETE") &&
				strings.Contains(write, `"preconditions":{"uid":"child","resourceVersion":"7"}`)
			if test.deletes && !guarded || !test.deletes && write != "" {
				t.Errorf("the write is %q", write)
			}
		})
	}
}

// widgets is a discovery document. Each version is written NAME:FRESHNESS.
func widgets(versions string) string {
	var listed []string
	for _, version := range strings.Fields(versions) {
		name, freshness, _ := strings.Cut(version, ":")
		listed = append(listed, fmt.Sprintf(`{"version":%q,"freshness":%q,"resources":[{"resource":"widgets",
			"responseKind":{"kind":"Widget"},"scope":"Namespaced","verbs":["get"]}]}`, name, freshness))
	}
	return `{"items":[{"metadata":{"name":"example.com"},"versions":[` + strings.Join(listed, ",") + `]}]}`
}

// The owner exists at v1 only, and the other versions have other storage.
func TestAnOwnerIsReadAtItsOwnVersion(t *testing.T) {
	for versions, want := range map[string]struct {
		standing standing
		fails    bool
	}{
		"v2:Current v1:Current":     {present, false},
		"v2:Stale v1:Current":       {present, false},
		"v1:Stale v1alpha1:Current": {present, true},
		"v2:Stale v1alpha1:Current": {present, true},
		"v1alpha1:Current":          {gone, false},
	} {
		documents := make(chan string, 2)
		documents <- widgets("v1alpha1:Current") // What was known earlier must not decide.
		documents <- widgets(versions)
		close(documents)
		client := serve(t, func(w http.ResponseWriter, r *http.Request) {
			answer := "{}"
			switch r.URL.Path {
			case "/api":
			case "/apis":
				answer = <-documents
			case "/apis/example.com/v1/namespaces/space/widgets/owner":
				answer = `{"metadata":{"uid":"owner"}}`
			default:
				w.WriteHeader(http.StatusNotFound)
				answer = `{"kind":"Status","code":404,"reason":"NotFound","details":{"name":"owner"}}`
			}
			_, _ = io.WriteString(w, answer)
		})
		c := &Collector{Env: mirror.Env{Discovery: api.NewDiscovery(client)}}
		if _, err := c.Discovery.Refresh(t.Context()); err != nil {
			t.Fatal(err)
		}
		owner := metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Widget", Name: "owner", UID: "owner"}
		got, err := c.standingOf(t.Context(), owner, "space")
		if got != want.standing || (err != nil) != want.fails {
			t.Errorf("%s: got %v, %v, want %+v", versions, got, err, want)
		}
	}
}

// lagging is a store that calls asked when its revision is read.
type lagging struct {
	storage.Store
	asked func()
}

func (l lagging) Revision(ctx context.Context) (int64, error) {
	l.asked()
	return l.Store.Revision(ctx)
}

func TestARemoteOwnerWaitsForTheStorageWatch(t *testing.T) {
	const child = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"namespace":"space","name":"child",
		"uid":"child","ownerReferences":[{"uid":"owner","blockOwnerDeletion":true}]}}`
	for finalizer, want := range map[string]string{orphan: "child owner", foreground: ""} {
		ctx, m, backend := t.Context(), mirror.New(), memory.New()
		patched := make(chan string, 10)
		client := serve(t, func(w http.ResponseWriter, r *http.Request) {
			answer := "{}"
			switch name := filepath.Base(r.URL.Path); {
			case r.Method != http.MethodGet:
				patched <- name
			case name == "apis":
				answer = widgets("v1:Current")
			case name == "child":
				answer = child
			case name == "owner":
				answer = `{"metadata":{"namespace":"space","name":"owner","uid":"owner",
					"deletionTimestamp":"2020-01-01T00:00:00Z","finalizers":["` + finalizer + `"]}}`
			}
			_, _ = io.WriteString(w, answer)
		})
		layout, err := stored.NewLayout(plugin.Env{
			StoragePrefix: "/registry", Resources: []plugin.Resource{{Plural: "events", KeyPrefix: "events/"}},
		})
		if err != nil {
			t.Fatal(err)
		}
		store := mirror.Store{Backend: backend, Layout: layout, Logger: hclog.NewNullLogger()}
		loaded, err := store.Load(ctx, m)
		if err == nil {
			_, err = backend.Commit(ctx, storage.Write{Key: "/registry/child", Value: []byte(child)})
		}
		if err != nil {
			t.Fatal(err)
		}
		late := store
		late.Backend = lagging{backend, func() { go func() { _ = store.Follow(ctx, m, loaded) }() }}
		c := New(mirror.Env{Mirror: m, Store: late, Client: client, Discovery: api.NewDiscovery(client)})
		m.Set("owner", mirror.SummarizeRemote(&api.Object{
			Resource: api.Resource{
				GroupVersionResource: schema.GroupVersionResource{Group: "example.com", Version: "v1"}, Kind: "Widget",
			},
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "space", Name: "owner", UID: "owner",
				DeletionTimestamp: new(metav1.Now()), Finalizers: []string{finalizer},
			},
		}))
		err = c.reconcile(ctx, "owner")
		var got []string
		for len(patched) > 0 {
			got = append(got, <-patched)
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: patched %q (%v), want %q", finalizer, got, err, want)
		}
	}
}
