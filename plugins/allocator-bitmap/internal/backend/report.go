package backend

import (
	"sync"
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

	mu sync.Mutex
	// queue's first entry is being sent.
	queue []repair.Finding
}

func newReporter(env plugin.Env) *reporter {
	return &reporter{
		env:    env,
		client: kube.NewClient(env.API, "allocator-bitmap"),
		findings: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bulkhead_allocator_repair_findings_total", Help: "Problems that repair passes have found.",
		}, []string{"range", "type"}),
	}
}

func (r *reporter) report(finding repair.Finding) {
	r.findings.WithLabelValues(finding.Extent, string(finding.Problem)).Inc()
	if finding.Problem == repair.Leak {
		r.env.Logger.Info("freed a value that no Service holds", "value", finding.Value.Text)
		return
	}
	_, _, note := describe(finding)
	r.env.Logger.Warn(note, "service", finding.Service.Namespace+"/"+finding.Service.Name)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		go r.sendQueue()
	}
	if len(r.queue) < maxQueuedEvents {
		r.queue = append(r.queue, finding)
	}
}

func (r *reporter) sendQueue() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; len(r.queue) > 0; r.queue = r.queue[1:] {
		finding := r.queue[0]
		r.mu.Unlock()
		if err := r.createEvent(finding); err != nil {
			r.env.Logger.Warn("could not record an Event",
				"service", finding.Service.Namespace+"/"+finding.Service.Name, "error", err)
		}
		r.mu.Lock()
	}
	r.queue = nil
}
