package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func newWatchEvents(factory promauto.Factory) *prometheus.CounterVec {
	return factory.NewCounterVec(prometheus.CounterOpts{
		Name: "apiserver_watch_events_total", Help: "Events sent to watchers.",
	}, []string{"group", "version", "resource"})
}

// WatchEvents returns the function that counts one event sent to a watcher of resource.
func (m *Metrics) WatchEvents(resource schema.GroupVersionResource) func() {
	return m.watchEvents.WithLabelValues(resource.Group, resource.Version, resource.Resource).Inc
}
