// Package metrics measures the host and serves /metrics. A metric that means what one of
// kube-apiserver's means has its name, labels and buckets.
package metrics

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
)

var latencyBuckets = []float64{
	0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 45, 60,
}

// Metrics is the host's registry, and the instruments that the front of the server shares.
type Metrics struct {
	// Registry takes other packages' collectors.
	Registry *prometheus.Registry

	logger         hclog.Logger
	served         atomic.Pointer[served]
	requests       requestMetrics
	storage        storageMetrics
	watchEvents    *prometheus.CounterVec
	authentication attempts
	authorization  attempts
}

// New returns a registry with the host's own metrics in it. build is what /version answers.
func New(build version.Info, logger hclog.Logger) *Metrics {
	registry := prometheus.NewRegistry()
	factory := promauto.With(registry)
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "kubernetes_build_info",
		Help: "Always 1. The labels give the Kubernetes version that is served, and how the host was built.",
		ConstLabels: prometheus.Labels{
			"major": build.Major, "minor": build.Minor, "git_version": build.GitVersion, "git_commit": build.GitCommit,
			"git_tree_state": build.GitTreeState, "build_date": build.BuildDate, "go_version": build.GoVersion,
			"compiler": build.Compiler, "platform": build.Platform,
		},
	}).Set(1)
	m := &Metrics{
		Registry:       registry,
		logger:         logger,
		requests:       newRequestMetrics(factory),
		storage:        newStorageMetrics(factory),
		watchEvents:    newWatchEvents(factory),
		authentication: newAttempts(factory, "authentication", "authentication_attempts"),
		authorization:  newAttempts(factory, "authorization", "authorization_attempts_total"),
	}
	m.SetCatalog(catalog.New(nil))
	return m
}

// Handler serves /metrics and passes all else to next. One broken gatherer doesn't hide the others.
func (m *Metrics) Handler(next http.Handler, extra ...prometheus.Gatherer) http.Handler {
	all := append(prometheus.Gatherers{prometheus.GathererFunc(m.gather)}, extra...)
	page := promhttp.HandlerFor(all, promhttp.HandlerOpts{
		ProcessStartTime: legacyregistry.GetProcessStart(),
		ErrorHandling:    promhttp.ContinueOnError,
		ErrorLog:         pageLog{m.logger},
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metrics" {
			page.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// pageLog leaves out failures to send, of which a scraper that hangs up causes hundreds.
type pageLog struct{ logger hclog.Logger }

func (l pageLog) Println(parts ...any) {
	if line := strings.TrimSpace(fmt.Sprintln(parts...)); strings.HasPrefix(line, "error encoding and sending") {
		l.logger.Debug(line)
	} else {
		l.logger.Warn(line)
	}
}

// gather adds the global registry of the imported packages, which holds admission's metrics and
// the process and Go collectors. Where both have a name, the host's is the one that is kept up.
func (m *Metrics) gather() ([]*dto.MetricFamily, error) {
	own, err := m.Registry.Gather()
	if err != nil {
		return own, err
	}
	imported, err := legacyregistry.DefaultGatherer.Gather()
	imported = slices.DeleteFunc(imported, func(family *dto.MetricFamily) bool {
		return slices.ContainsFunc(own, func(ours *dto.MetricFamily) bool { return ours.GetName() == family.GetName() })
	})
	return append(own, imported...), err
}

// Authenticated implements chain.Observer.
func (m *Metrics) Authenticated(result string, took time.Duration) {
	m.authentication.observe(result, took)
}

// Authorized implements chain.Observer.
func (m *Metrics) Authorized(result string, took time.Duration) {
	m.authorization.observe(result, took)
}

type attempts struct {
	count    *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func newAttempts(factory promauto.Factory, what, counterName string) attempts {
	return attempts{
		count: factory.NewCounterVec(prometheus.CounterOpts{
			Name: counterName, Help: "Attempts at " + what + ", by result.",
		}, []string{"result"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    what + "_duration_seconds",
			Help:    "Time taken by " + what + ", by result.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
		}, []string{"result"}),
	}
}

func (a attempts) observe(result string, took time.Duration) {
	a.count.WithLabelValues(result).Inc()
	a.duration.WithLabelValues(result).Observe(took.Seconds())
}
