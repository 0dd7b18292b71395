package metrics

import (
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/space"
)

var (
	storageSize = prometheus.NewDesc("apiserver_storage_size_bytes", "What the store's files take.",
		nil, prometheus.Labels{"storage_cluster_id": "etcd-0"})
	storageUsed = prometheus.NewDesc("bulkhead_storage_used_bytes",
		"The part of the store that objects and their history take.", nil, nil)
	storageQuota = prometheus.NewDesc("bulkhead_storage_quota_bytes",
		"The use at which the store refuses writes, by a setting or for lack of disk.", nil, nil)
	storageNearlyFull = prometheus.NewDesc("bulkhead_storage_nearly_full",
		"1 from 80% of the quota on, and otherwise 0.", nil, nil)
	resourceObjects = prometheus.NewDesc("apiserver_resource_objects",
		"Stored objects of a resource.", []string{"group", "resource"}, nil)
	resourceSize = prometheus.NewDesc("apiserver_resource_size_estimate_bytes",
		"What the stored objects of a resource take, without their history.", []string{"group", "resource"}, nil)
)

// Space returns the metrics of the room in the store. What the store does not tell is left out.
func Space(keeper *space.Keeper) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(spaceCollector{keeper})
	return registry
}

type spaceCollector struct{ keeper *space.Keeper }

// Describe declares nothing, as a collector may whose series come and go.
func (spaceCollector) Describe(chan<- *prometheus.Desc) {}

func (c spaceCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...)
	}
	c.keeper.Measure(context.Background())
	report := c.keeper.Report()
	if report.Size > 0 {
		gauge(storageSize, report.Size)
		gauge(storageUsed, report.Used)
	}
	if report.Quota > 0 {
		gauge(storageQuota, report.Quota)
		var nearlyFull int64
		if report.Warning != "" {
			nearlyFull = 1
		}
		gauge(storageNearlyFull, nearlyFull)
	}
	for _, resource := range report.Resources {
		plural, group, _ := strings.Cut(resource.Name, ".")
		gauge(resourceObjects, resource.Objects, group, plural)
		gauge(resourceSize, resource.Bytes, group, plural)
	}
}
