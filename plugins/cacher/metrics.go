package main

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("bulkhead_cacher_"+name, help, labels, nil)
}

var (
	lagMetric      = describe("lag_revisions", "Revisions that storage has and the cache has not seen yet.")
	listsMetric    = describe("storage_lists_total", "Times that this process has listed all of storage.")
	objectsMetric  = describe("objects", "Objects held.", "resource")
	eventsMetric   = describe("window_events", "Events in the window.", "resource")
	bytesMetric    = describe("window_bytes", "Bytes of the window's budget in use.", "resource")
	ageMetric      = describe("window_seconds", "How long the oldest event has been in the window.", "resource")
	watchersMetric = describe("watchers",
		"Open watches: one for all of the host's clients, and one for each that is catching up.", "resource")
	refillsMetric = describe("window_refills_total",
		"Times that the window was refilled from storage's history since the last list.", "resource")
)

// Describe implements prometheus.Collector.
func (c *cacher) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{
		lagMetric, listsMetric, objectsMetric, eventsMetric, bytesMetric, ageMetric, watchersMetric, refillsMetric,
	} {
		descriptions <- description
	}
}

// Collect implements prometheus.Collector. The lag is left out while storage does not answer.
func (c *cacher) Collect(out chan<- prometheus.Metric) {
	revision, err := c.storageRevision(context.Background())
	var metrics []prometheus.Metric
	add := func(description *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		metrics = append(metrics, prometheus.MustNewConstMetric(description, kind, value, labels...))
	}
	c.mu.Lock()
	add(listsMetric, prometheus.CounterValue, float64(c.lists))
	if err == nil && c.state != nil {
		add(lagMetric, prometheus.GaugeValue, float64(max(revision-c.state.revision, 0)))
	}
	for held := range c.allHeld {
		events, bytes, age := held.Size(time.Now())
		add(objectsMetric, prometheus.GaugeValue, float64(held.Objects()), held.name)
		add(eventsMetric, prometheus.GaugeValue, float64(events), held.name)
		add(bytesMetric, prometheus.GaugeValue, float64(bytes), held.name)
		add(ageMetric, prometheus.GaugeValue, age.Seconds(), held.name)
		add(watchersMetric, prometheus.GaugeValue, float64(held.watchers), held.name)
		add(refillsMetric, prometheus.CounterValue, float64(held.refills), held.name)
	}
	c.mu.Unlock()
	for _, metric := range metrics {
		out <- metric
	}
}
