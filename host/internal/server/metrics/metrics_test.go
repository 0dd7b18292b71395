package metrics

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/endpoints/request"
	_ "k8s.io/component-base/metrics/prometheus/version" // It registers a rival kubernetes_build_info.

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const deployments = "/apis/apps/v1/namespaces/default/deployments"

func newMetrics() *Metrics {
	logger := hclog.NewNullLogger()
	m := New(version.Info{GitVersion: "v1.37.2"}, logger)
	apps := schema.GroupVersion{Group: "apps", Version: "v1"}
	collection := store.New(store.Options{Prefix: "/registry", Logger: logger}).Collection(store.Kind{Prefix: "deployments"})
	m.SetCatalog(catalog.New([]catalog.Group{{Versions: []catalog.Version{{Resources: []*catalog.Resource{
		{GroupVersion: apps, Name: "deployments", Stored: registry.New(collection, registry.Rules{})},
		{GroupVersion: apps, Name: "deployments", Subresource: "scale"},
	}}}}}))
	return m
}

func send(t *testing.T, handler http.Handler, method, target string) {
	t.Helper()
	r := httptest.NewRequest(method, target, nil)
	r.Header.Set("Content-Type", "application/apply-patch+yaml")
	info, err := (&request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}).NewRequestInfo(r)
	if err != nil {
		t.Fatal(err)
	}
	handler.ServeHTTP(httptest.NewRecorder(), r.WithContext(request.WithRequestInfo(r.Context(), info)))
}

// scrape returns the series of one name, without that name.
func scrape(m *Metrics, name string, extra ...prometheus.Gatherer) []string {
	w := httptest.NewRecorder()
	m.Handler(nil, extra...).ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	var series []string
	for line := range strings.Lines(w.Body.String()) {
		if rest, ok := strings.CutPrefix(line, name); ok && (rest[0] == '{' || rest[0] == ' ') {
			series = append(series, strings.TrimSpace(rest))
		}
	}
	return series
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestRequestLabels(t *testing.T) {
	const apps = `component="apiserver",dry_run="",group="apps",resource="deployments",`
	for line, want := range map[string]string{
		"GET " + deployments:                    apps + `scope="namespace",subresource="",verb="LIST",version="v1"`,
		"GET /apis/apps/v1/deployments?watch=1": apps + `scope="cluster",subresource="",verb="WATCH",version="v1"`,
		"GET " + deployments + "/web/scale":     apps + `scope="resource",subresource="scale",verb="GET",version="v1"`,
		"PATCH " + deployments + "/web":         apps + `scope="resource",subresource="",verb="APPLY",version="v1"`,
		"BREW " + deployments:                   apps + `scope="namespace",subresource="",verb="other",version="v1"`,
		"POST " + deployments + "?dryRun=All":   `component="apiserver",dry_run="All",group="apps",resource="deployments",scope="resource",subresource="",verb="POST",version="v1"`,
		"POST " + deployments + "?dryRun=x":     `component="apiserver",dry_run="invalid",group="apps",resource="deployments",scope="resource",subresource="",verb="POST",version="v1"`,
		"GET /readyz":                           `component="",dry_run="",group="",resource="",scope="",subresource="/readyz",verb="GET",version=""`,
	} {
		m := newMetrics()
		method, target, _ := strings.Cut(line, " ")
		send(t, m.Instrument(http.NotFoundHandler()), method, target)
		expect(t, scrape(m, "apiserver_request_total"), `{code="404",`+want+"} 1")
		expect(t, scrape(m, "apiserver_request_duration_seconds_count"), "{"+want+"} 1")
	}
}

func TestMadeUpPathsMakeNoSeries(t *testing.T) {
	m := newMetrics()
	for _, target := range []string{"/x", "/readyz/x", "/apis/x/v1/y", "/apis/apps/v9/deployments", "/apis/apps/v1/y?watch=1", deployments + "/web/x"} {
		send(t, m.Instrument(http.NotFoundHandler()), "GET", target)
	}
	expect(t, scrape(m, "apiserver_request_total"))
	expect(t, scrape(m, "apiserver_longrunning_requests"))
}

func TestOpenRequests(t *testing.T) {
	m := newMetrics()
	const watch = `{component="apiserver",group="apps",resource="deployments",scope="namespace",subresource="",verb="WATCH",version="v1"}`
	send(t, m.Instrument(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		expect(t, scrape(m, "apiserver_longrunning_requests"), watch+" 1")
		expect(t, scrape(m, "apiserver_current_inflight_requests"), `{request_kind="mutating"} 0`, `{request_kind="readOnly"} 0`)
		_, _ = io.WriteString(w, "event")
		w.(http.Flusher).Flush()
		if !w.(interface{ Unwrap() http.ResponseWriter }).Unwrap().(*httptest.ResponseRecorder).Flushed {
			t.Error("the flush was lost")
		}
	})), "GET", deployments+"?watch=1")
	expect(t, scrape(m, "apiserver_longrunning_requests"), watch+" 0")
	expect(t, scrape(m, "apiserver_response_sizes_sum"), watch+" 5")

	send(t, m.Instrument(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		expect(t, scrape(m, "apiserver_current_inflight_requests"), `{request_kind="mutating"} 1`, `{request_kind="readOnly"} 0`)
	})), "POST", deployments)
}

func TestWatermark(t *testing.T) {
	var mark watermark
	mark.add(3, time.Unix(100, 0))
	mark.add(-2, time.Unix(100, 0))
	for i, want := range []int{3, 3, 1, 1} {
		if got := mark.peak(time.Unix(100+int64(i), 0)); got != want {
			t.Errorf("after %d s: got %d, want %d", i, got, want)
		}
	}
}

// fullStore can be read but not written.
type fullStore struct{ storage.Store }

func (fullStore) Get(context.Context, string) (storage.Item, int64, error) {
	return storage.Item{}, 7, nil
}

func (fullStore) Range(_ context.Context, _ storage.RangeRequest, yield func(storage.Page) error) error {
	return yield(storage.Page{})
}

func (fullStore) Commit(context.Context, storage.Write) (storage.Outcome, error) {
	return storage.Outcome{}, storage.ErrFull
}

func TestStorage(t *testing.T) {
	m, ctx := newMetrics(), t.Context()
	measured := m.Storage(fullStore{})
	const key = "/registry/deployments/default/web"
	if _, revision, err := measured.Get(ctx, "/registry/ranges/ports"); revision != 7 || err != nil {
		t.Errorf("get: %d, %v", revision, err)
	}
	if err := measured.Range(ctx, storage.RangeRequest{Span: storage.Prefix("/registry/deployments/")}, func(storage.Page) error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("range: %v", err)
	}
	for _, write := range []storage.Write{{Key: key}, {Key: key, IfRevision: 1}, {Key: key, IfRevision: 1, Delete: true}} {
		if _, err := measured.Commit(ctx, write); !errors.Is(err, storage.ErrFull) {
			t.Errorf("commit: %v", err)
		}
	}
	once := func(operation string) string {
		return `{group="apps",operation="` + operation + `",resource="deployments"} 1`
	}
	expect(t, scrape(m, "etcd_requests_total"), `{group="",operation="get",resource=""} 1`, once("create"), once("delete"), once("list"), once("update"))
	expect(t, scrape(m, "etcd_request_errors_total"), once("create"), once("delete"), once("update"))
}

func TestPageMergesItsSources(t *testing.T) {
	m := newMetrics()
	m.Authenticated("success", 0)
	m.Authorized("denied", 0)
	expect(t, scrape(m, "authentication_attempts"), `{result="success"} 1`)
	expect(t, scrape(m, "authorization_attempts_total"), `{result="denied"} 1`)
	if got := scrape(m, "kubernetes_build_info"); len(got) != 1 || !strings.Contains(got[0], `git_version="v1.37.2"`) {
		t.Errorf("build info is %v", got)
	}
	for _, name := range []string{"go_goroutines", "process_start_time_seconds"} {
		if got := scrape(m, name); len(got) != 1 {
			t.Errorf("%s is %v", name, got)
		}
	}
	plugin := prometheus.NewRegistry()
	promauto.With(plugin).NewGauge(prometheus.GaugeOpts{Name: "plugin_keys"}).Set(4)
	dead := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return nil, io.EOF })
	expect(t, scrape(m, "plugin_keys", dead, plugin), "4")
}
