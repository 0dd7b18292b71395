package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

type storageMetrics struct {
	total, failed *prometheus.CounterVec
	duration      *prometheus.HistogramVec
}

func newStorageMetrics(factory promauto.Factory) storageMetrics {
	labels := []string{"operation", "group", "resource"}
	return storageMetrics{
		total: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "etcd_requests_total", Help: "Calls to the storage plugin, whatever its backend.",
		}, labels),
		failed: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "etcd_request_errors_total", Help: "Calls to the storage plugin that failed.",
		}, labels),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "etcd_request_duration_seconds", Help: "Time taken by calls to the storage plugin.",
			Buckets: latencyBuckets,
		}, labels),
	}
}

// Storage returns store with its reads and commits measured.
func (m *Metrics) Storage(store storage.Store) storage.Store {
	return &measuredStore{Store: store, metrics: m}
}

type measuredStore struct {
	storage.Store
	metrics *Metrics
}

func (s *measuredStore) observe(operation, key string, took time.Duration, failed bool) {
	m, resource := &s.metrics.storage, s.metrics.served.Load().resourceOfKey(key)
	m.total.WithLabelValues(operation, resource.Group, resource.Resource).Inc()
	m.duration.WithLabelValues(operation, resource.Group, resource.Resource).Observe(took.Seconds())
	if failed {
		m.failed.WithLabelValues(operation, resource.Group, resource.Resource).Inc()
	}
}

func (s *measuredStore) Get(ctx context.Context, key string) (storage.Item, int64, error) {
	start := time.Now()
	item, revision, err := s.Store.Get(ctx, key)
	s.observe("get", key, time.Since(start), err != nil)
	return item, revision, err
}

func (s *measuredStore) Revision(ctx context.Context) (int64, error) {
	start := time.Now()
	revision, err := s.Store.Revision(ctx)
	s.observe("getCurrentResourceVersion", "", time.Since(start), err != nil)
	return revision, err
}

// Range charges storage with neither the time that yield takes nor its errors: those are a client's.
func (s *measuredStore) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	start := time.Now()
	var yielding time.Duration
	stopped := false
	err := s.Store.Range(ctx, request, func(page storage.Page) error {
		began := time.Now()
		err := yield(page)
		yielding += time.Since(began)
		stopped = err != nil
		return err
	})
	s.observe("list", request.Span.Start, time.Since(start)-yielding, err != nil && !stopped)
	return err
}

func (s *measuredStore) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	operation := "update"
	if write.Delete {
		operation = "delete"
	} else if write.IfRevision == 0 {
		operation = "create"
	}
	start := time.Now()
	outcome, err := s.Store.Commit(ctx, write)
	s.observe(operation, write.Key, time.Since(start), err != nil)
	return outcome, err
}
