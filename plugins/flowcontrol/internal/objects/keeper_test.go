package objects

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"
	api "k8s.io/api/flowcontrol/v1"

	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASuggestedObjectStandsInUntilItHasBeenStored(t *testing.T) {
	dir, err := os.MkdirTemp("", "api") // The test's own folder is too long for a socket.
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	var published []map[string]*api.FlowSchema
	keeper := New(plugin.API{Socket: socket}, hclog.NewNullLogger(),
		func(schemas []*api.FlowSchema, _ []*api.PriorityLevelConfiguration) {
			published = append(published, byName(schemas))
		})

	must(t, keeper.Load(t.Context()))
	if len(published) != 1 || published[0]["probes"] == nil || published[0]["exempt"] == nil {
		t.Fatalf("with no API yet, the configurations are %v", published)
	}

	steps := [][]string{{"probes", "own", "exempt"}, {"own"}}
	var step atomic.Int32
	listener, err := net.Listen("unix", socket)
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{}}
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if kube.UnreadablePolicyOf(r.URL.Query()) != kube.OmitUnreadable {
			t.Errorf("%s would not pass over an unreadable value", r.URL)
		}
		if path.Base(r.URL.Path) == "flowschemas" {
			for _, name := range steps[step.Load()] {
				_, _ = fmt.Fprintf(w, `{"type":"ADDED","object":{"metadata":{"name":%q}}}`, name)
			}
		}
		_, _ = fmt.Fprintf(w, `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d",
			"annotations":{"k8s.io/initial-events-end":"true"}}}}`, step.Load()+1)
	})
	server.Start()
	t.Cleanup(server.Close)

	for i := range steps {
		published = nil
		step.Store(int32(i))
		must(t, keeper.refresh(t.Context()))
		if len(published) != 1 {
			t.Fatalf("read %d made %d configurations", i, len(published))
		}
		got := published[0]
		if (got["probes"] != nil) != (i == 0) ||
			got["own"] == nil || got["exempt"] == nil || got["system-nodes"] == nil {
			t.Errorf("read %d gave %v", i, got)
		}
	}
}
