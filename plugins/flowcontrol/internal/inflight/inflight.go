// Package inflight is the max-in-flight policy: two counters, and no queue.
package inflight

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
)

// Controller limits read-only and mutating requests apart. The contract makes its calls one at a
// time, so it needs no lock.
type Controller struct {
	readOnly, mutating *counter
}

type counter struct {
	limit, running, peak int
	current, highWater   prometheus.Gauge
	rejected             prometheus.Counter
}

// New returns a Controller with those limits, where 0 means none.
func New(readOnly, mutating int, metrics prometheus.Registerer) *Controller {
	return &Controller{
		readOnly: newCounter("readOnly", readOnly, metrics),
		mutating: newCounter("mutating", mutating, metrics),
	}
}

func newCounter(kind string, limit int, metrics prometheus.Registerer) *counter {
	factory, labels := promauto.With(metrics), prometheus.Labels{"request_kind": kind}
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{
			Name: "bulkhead_flowcontrol_inflight_" + name, Help: help, ConstLabels: labels,
		})
	}
	gauge("limit", "The most requests that may run at once, or 0 for no limit.").Set(float64(limit))
	return &counter{
		limit:     limit,
		current:   gauge("requests", "Requests that count against the limit now."),
		highWater: gauge("high_water_mark", "The most requests that have counted against the limit at once."),
		rejected: factory.NewCounter(prometheus.CounterOpts{
			Name: "bulkhead_flowcontrol_inflight_rejected_total", Help: "Requests that were refused at the limit.",
			ConstLabels: labels,
		}),
	}
}

// Ask implements flowcontrol.Controller.
func (c *Controller) Ask(request flowcontrol.Request, decide func(flowcontrol.Decision)) func() {
	if counter := c.counterOf(&request); counter.full() && !request.LongRunning && !privileged(&request) {
		counter.rejected.Inc()
		decide(flowcontrol.Decision{RetryAfter: time.Second})
		return nil
	}
	decide(flowcontrol.Decision{Admit: true})
	return c.Resume(request)
}

// Resume implements flowcontrol.Controller. A privileged request counts only if there is room for it.
func (c *Controller) Resume(request flowcontrol.Request) func() {
	counter := c.counterOf(&request)
	if request.LongRunning || counter.full() && privileged(&request) {
		return nil
	}
	counter.add(1)
	return func() { counter.add(-1) }
}

func (c *Controller) counterOf(request *flowcontrol.Request) *counter {
	if request.Verb == "get" || request.Verb == "list" || request.Verb == "watch" {
		return c.readOnly
	}
	return c.mutating
}

func privileged(request *flowcontrol.Request) bool {
	return slices.Contains(request.Groups, user.SystemPrivilegedGroup)
}

func (c *counter) full() bool { return c.limit > 0 && c.running >= c.limit }

func (c *counter) add(delta int) {
	c.running += delta
	c.peak = max(c.peak, c.running)
	c.current.Set(float64(c.running))
	c.highWater.Set(float64(c.peak))
}
