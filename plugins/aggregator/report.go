package main

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func (t *table) details(context.Context) []plugin.Detail {
	backends := t.snapshot()
	details := []plugin.Detail{{Name: "extension APIs", Value: strconv.Itoa(len(backends))}}
	var down []string
	for name, b := range backends {
		if !b.Available() {
			down = append(down, name)
		}
	}
	slices.Sort(down)
	if len(down) > 0 {
		details = append(details, plugin.Detail{Name: "unavailable", Value: strings.Join(down, ", ")})
	}
	return details
}

var unavailableGauge = prometheus.NewDesc("aggregator_unavailable_apiservice",
	"1 for an APIService whose extension server is unavailable, and otherwise 0.", []string{"name"}, nil)

func (t *table) collectAvailability(metrics chan<- prometheus.Metric) {
	for name, b := range t.snapshot() {
		value := 1.0
		if b.Available() {
			value = 0
		}
		metrics <- prometheus.MustNewConstMetric(unavailableGauge, prometheus.GaugeValue, value, name)
	}
}
