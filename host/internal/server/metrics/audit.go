package metrics

import "github.com/prometheus/client_golang/prometheus"

// CountAuditLosses publishes the number of lost audit events. Unlike kube-apiserver's, the series is there
// from the start, so that an alert on its increase sees the first loss.
func (m *Metrics) CountAuditLosses(lost func() uint64) error {
	return m.Registry.Register(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name:        "apiserver_audit_error_total",
		Help:        "Audit events that could not be written.",
		ConstLabels: prometheus.Labels{"plugin": "log"},
	}, func() float64 { return float64(lost()) }))
}
