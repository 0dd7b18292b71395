package supervisor

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/proto"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

const pluginLabel = "plugin"

// Gather makes the Supervisor a prometheus.Gatherer of its own metrics and the plugins', each with
// a `plugin` label. It never fails: a scrape matters most while a plugin is in trouble, so what
// can't be had is left out.
func (s *Supervisor) Gather() ([]*dto.MetricFamily, error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.timing.query)
	defer cancel()

	slots := s.allSlots()
	reported := make([][]*dto.MetricFamily, len(slots))
	var sources prometheus.Gatherers
	var queries sync.WaitGroup
	for i, slot := range slots {
		status, process := slot.snapshot()
		sources = append(sources, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
			return labelled(append(slotMetrics(status), reported[i]...), slot.name), nil
		}))
		if process == nil {
			continue
		}
		queries.Go(func() {
			var err error
			if reported[i], err = process.metrics(ctx); err != nil {
				slot.logger.Debug("the plugin gave no metrics", "error", err)
			}
		})
	}
	queries.Wait()

	families, err := sources.Gather()
	if err != nil {
		s.options.Logger.Warn("left out plugin metrics that conflict", "error", err)
	}
	return families, nil
}

func slotMetrics(status Status) []*dto.MetricFamily {
	up := 0.0
	if status.State == Running {
		up = 1
	}
	return []*dto.MetricFamily{{
		Name:   new("bulkhead_plugin_up"),
		Help:   new("Whether a process of the plugin is serving."),
		Type:   dto.MetricType_GAUGE.Enum(),
		Metric: []*dto.Metric{{Gauge: &dto.Gauge{Value: &up}}},
	}, {
		Name:   new("bulkhead_plugin_restarts_total"),
		Help:   new("Attempts to restart the plugin after it ended or froze."),
		Type:   dto.MetricType_COUNTER.Enum(),
		Metric: []*dto.Metric{{Counter: &dto.Counter{Value: new(float64(status.Restarts))}}},
	}}
}

func (p *process) metrics(ctx context.Context) ([]*dto.MetricFamily, error) {
	response, err := p.lifecycle.Metrics(ctx, &bulkheadv1.MetricsRequest{})
	if err != nil {
		return nil, err
	}
	var families []*dto.MetricFamily
	for _, encoded := range response.GetFamilies() {
		family := &dto.MetricFamily{}
		if err := proto.Unmarshal(encoded, family); err != nil {
			return families, err
		}
		families = append(families, family)
	}
	return families, nil
}

// labelled adds the plugin label. One that is already there is renamed as Prometheus would.
func labelled(families []*dto.MetricFamily, name string) []*dto.MetricFamily {
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if label.GetName() == pluginLabel {
					label.Name = new("exported_" + pluginLabel)
				}
			}
			metric.Label = append(metric.Label, &dto.LabelPair{Name: new(pluginLabel), Value: &name})
		}
	}
	return families
}
