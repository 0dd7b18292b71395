package main

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/repair"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

const scrapeTimeout = time.Second

var (
	usedMetric = prometheus.NewDesc("bulkhead_allocator_used",
		"Values of the range that are allocated.", []string{"range"}, nil)
	freeMetric = prometheus.NewDesc("bulkhead_allocator_free",
		"Values of the range that can still be picked.", []string{"range"}, nil)
)

// usage reads storage, since other hosts allocate too.
func (b *bitmaps) usage(ctx context.Context, r *repair.Range) (used, free int, err error) {
	item, _, err := b.store.Get(ctx, r.Key)
	if err != nil {
		return 0, 0, err
	}
	taken, err := r.Decode(item.Value)
	if err != nil {
		return 0, 0, err
	}
	used, free = taken.Count()
	return used, free, nil
}

func (b *bitmaps) details(ctx context.Context) []plugin.Detail {
	var details []plugin.Detail
	for _, r := range b.ranges {
		used, free, err := b.usage(ctx, r)
		value := fmt.Sprintf("%d used, %d free", used, free)
		if err != nil {
			value = err.Error()
		}
		details = append(details, plugin.Detail{Name: r.Space.Extent, Value: value})
	}
	return details
}

type usageCollector struct{ *bitmaps }

func (usageCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- usedMetric
	descriptions <- freeMetric
}

func (c usageCollector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	for _, r := range c.ranges {
		if used, free, err := c.usage(ctx, r); err == nil {
			metrics <- prometheus.MustNewConstMetric(usedMetric, prometheus.GaugeValue, float64(used), r.Space.Extent)
			metrics <- prometheus.MustNewConstMetric(freeMetric, prometheus.GaugeValue, float64(free), r.Space.Extent)
		}
	}
}
