package main

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/repair"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

const (
	// maxQueuedEvents bounds memory when every Service has a finding. The log and the metric miss none.
	maxQueuedEvents = 10000
	eventTimeout    = 10 * time.Second
)

// reporter tells of findings. Events go out in the background, so that a dead webhook can't hold up a pass.
type reporter struct {
	env      plugin.Env
	client   *kube.Client
	findings *prometheus.CounterVec
	events   chan *repair.Finding
}

// newReporter sends Events for as long as the process lasts.
func newReporter(env plugin.Env) *reporter {
	r := &reporter{
		env:    env,
		client: kube.NewClient(env.API, "allocator-bitmap"),
		findings: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bulkhead_allocator_repair_findings_total", Help: "Problems that repair passes have found.",
		}, []string{"range", "type"}),
		events: make(chan *repair.Finding, maxQueuedEvents),
	}
	go r.sendEvents()
	return r
}

func (r *reporter) report(finding repair.Finding) {
	r.findings.WithLabelValues(finding.Extent, string(finding.Problem)).Inc()
	if finding.Problem == repair.Leak {
		r.env.Logger.Info("freed a value that no Service holds", "value", finding.Value.Text)
		return
	}
	_, _, note := describe(finding)
	r.env.Logger.Warn(note, "service", finding.Service.Namespace+"/"+finding.Service.Name)
	select {
	case r.events <- &finding:
	default:
	}
}

func (r *reporter) sendEvents() {
	for finding := range r.events {
		if err := r.createEvent(*finding); err != nil {
			r.env.Logger.Warn("could not record an Event",
				"service", finding.Service.Namespace+"/"+finding.Service.Name, "error", err)
		}
	}
}
