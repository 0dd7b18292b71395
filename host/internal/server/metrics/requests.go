package metrics

import (
	"bufio"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
)

type requestMetrics struct {
	total              *prometheus.CounterVec
	duration, sizes    *prometheus.HistogramVec
	longRunning        *prometheus.GaugeVec
	readOnly, mutating *watermark
}

func newRequestMetrics(factory promauto.Factory) requestMetrics {
	labels := func(more ...string) []string {
		return append([]string{"verb", "group", "version", "resource", "subresource", "scope", "component"}, more...)
	}
	inFlight := func(kind string) *watermark {
		mark := &watermark{}
		factory.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "apiserver_current_inflight_requests",
			Help:        "The most requests that were served at once in the last second, long-running ones aside.",
			ConstLabels: prometheus.Labels{"request_kind": kind},
		}, func() float64 { return float64(mark.peak(time.Now())) })
		return mark
	}
	return requestMetrics{
		total: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "apiserver_request_total",
			Help: "Requests that were served, by what they asked for and the status code.",
		}, labels("dry_run", "code")),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "apiserver_request_duration_seconds",
			Help: "Time from a request's arrival to the end of its response.", Buckets: latencyBuckets,
		}, labels("dry_run")),
		sizes: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "apiserver_response_sizes", Help: "Bytes sent in answer to a read.",
			Buckets: prometheus.ExponentialBuckets(1000, 10, 7),
		}, labels()),
		longRunning: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "apiserver_longrunning_requests", Help: "Watches and other streams that are open now.",
		}, labels()),
		readOnly: inFlight("readOnly"),
		mutating: inFlight("mutating"),
	}
}

// Instrument measures the requests that next serves. It belongs behind the chain: as in
// kube-apiserver, a refused request shows only among the authentication and authorization attempts.
func (m *Metrics) Instrument(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, ok := request.RequestInfoFrom(r.Context())
		if !ok {
			next.ServeHTTP(w, r)
			return
		}
		now := time.Now()
		received, ok := request.ReceivedTimestampFrom(r.Context())
		if !ok {
			received = now
		}
		l, known := m.served.Load().label(r, info)
		if !chain.LongRunning(info) {
			mark := m.requests.mutating
			if info.Verb == "get" || info.Verb == "list" {
				mark = m.requests.readOnly
			}
			mark.add(1, now)
			defer func() { mark.add(-1, time.Now()) }()
		} else if known {
			open := m.requests.longRunning.WithLabelValues(l.verb, l.group, l.version, l.resource, l.subresource,
				l.scope, l.component)
			open.Inc()
			defer open.Dec()
		}
		if !known {
			next.ServeHTTP(w, r)
			return
		}
		counted := &countingWriter{ResponseWriter: w}
		returned := false
		defer func() {
			switch {
			case counted.code != 0:
			case returned:
				counted.code = http.StatusOK
			default:
				counted.code = http.StatusInternalServerError
			}
			m.requests.observe(l, dryRunLabel(r.URL), counted, time.Since(received))
		}()
		next.ServeHTTP(counted, r)
		returned = true
	})
}

func (m *requestMetrics) observe(l labels, dryRun string, response *countingWriter, took time.Duration) {
	m.total.WithLabelValues(l.verb, l.group, l.version, l.resource, l.subresource, l.scope, l.component, dryRun,
		strconv.Itoa(response.code)).Inc()
	m.duration.WithLabelValues(l.verb, l.group, l.version, l.resource, l.subresource, l.scope, l.component, dryRun).
		Observe(took.Seconds())
	if l.verb == "GET" || l.verb == "LIST" || l.verb == "WATCH" {
		m.sizes.WithLabelValues(l.verb, l.group, l.version, l.resource, l.subresource, l.scope, l.component).
			Observe(float64(response.bytes))
	}
}

type countingWriter struct {
	http.ResponseWriter
	// code is 0 until the response begins.
	code  int
	bytes int64
}

func (w *countingWriter) begin(code int) {
	if w.code == 0 {
		w.code = code
	}
}

func (w *countingWriter) WriteHeader(code int) {
	w.begin(code)
	w.ResponseWriter.WriteHeader(code)
}

func (w *countingWriter) Write(data []byte) (int, error) {
	w.begin(http.StatusOK)
	n, err := w.ResponseWriter.Write(data)
	w.bytes += int64(n)
	return n, err
}

// Flush has no way to report an error; the next Write does.
func (w *countingWriter) Flush() { _ = w.FlushError() }

func (w *countingWriter) FlushError() error {
	w.begin(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *countingWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.begin(http.StatusSwitchingProtocols)
	}
	return conn, buffers, err
}

func (w *countingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
