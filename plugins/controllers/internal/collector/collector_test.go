package collector

import (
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
	const owned = `"uid":"child","ownerReferences":[{"apiVersion":"example.com/v1","kind":"Widget","name":"owner","uid":"owner"}]`
	for name, test := range map[string]struct {
		freshness, child string
		ownerCode        int
		owner            string
		deletes, fails   bool
	}{
		"the owner is absent":         {"Current", owned, 404, absent, true, false},
		"the owner has another UID":   {"Current", owned, 200, `{"metadata":{"uid":"other"}}`, true, false},
		"the owner exists":            {"Current", owned, 200, `{"metadata":{"uid":"owner"}}`, false, false},
		"the owner's path is missing": {"Current", owned, 404, `{"kind":"Status","code":404,"reason":"NotFound","details":{}}`, false, true},
		"a proxy answers":             {"Current", owned, 404, "404 page not found", false, true},
		"the owner's server fails":    {"Current", owned, 503, "", false, true},
		"discovery is stale":          {"Stale", owned, 404, absent, false, true},
		"the child was orphaned":      {"Current", `"uid":"child"`, 404, absent, false, false},
		"the child was replaced":      {"Current", strings.Replace(owned, "child", "successor", 1), 404, absent, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			writes := make(chan string, 10)
			client := serve(t, func(w http.ResponseWriter, r *http.Request) {
				const group = `{"items":[{"metadata":{"name":%q},"versions":[{"version":"v1","freshness":%q,"resources":[{"resource":%q,"responseKind":{"kind":%q},"scope":"Namespaced","verbs":["get"]}]}]}]}`
				answer := ""
				switch r.Method + " " + r.URL.Path {
				case "GET /api":
					answer = fmt.Sprintf(group, "", "Current", "secrets", "Secret")
				case "GET /apis":
					answer = fmt.Sprintf(group, "example.com", test.freshness, "widgets", "Widget")
				case "GET /api/v1/namespaces/space/secrets/child":
					answer = `{"metadata":{"namespace":"space","name":"child","resourceVersion":"7",` + test.child + `}}`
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
			c := New(Options{Mirror: m, Client: client, Discovery: api.NewDiscovery(client), Logger: hclog.NewNullLogger()})
			defer c.queue.ShutDown()
			m.Set("key", mirror.Summarize("key", schema.GroupKind{Kind: "Secret"}, &metav1.ObjectMeta{
				Namespace: "space", Name: "child", UID: "child", OwnerReferences: []metav1.OwnerReference{{UID: "owner"}},
			}))
			if err := c.reconcile(t.Context(), "child"); (err != nil) != test.fails {
				t.Errorf("the error is %v", err)
			}
			close(writes)
			write := <-writes
			guarded := strings.HasPrefix(write, "DELETE") && strings.Contains(write, `"preconditions":{"uid":"child","resourceVersion":"7"}`)
			if test.deletes && !guarded || !test.deletes && write != "" {
				t.Errorf("the write is %q", write)
			}
		})
	}
}
