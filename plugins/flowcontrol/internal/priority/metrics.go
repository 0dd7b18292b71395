package priority

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/fair"
)

const metricPrefix = "apiserver_flowcontrol_"

var reasons = map[fair.Outcome]string{
	fair.NoSeat: "concurrency-limit", fair.QueueFull: "queue-full",
	fair.TimedOut: "time-out", fair.Cancelled: "cancelled",
}

type metrics struct {
	dispatched, rejected                         *prometheus.CounterVec
	waiting, waitingSeats, running, runningSeats *prometheus.GaugeVec
	queueLength, wait, execution, estimatedSeats *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	labels := func(more ...string) []string { return append([]string{"priority_level", "flow_schema"}, more...) }
	counter := func(name, help string, more ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, labels(more...))
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, labels())
	}
	histogram := func(name, help string, buckets []float64, more ...string) *prometheus.HistogramVec {
		options := prometheus.HistogramOpts{Name: metricPrefix + name, Help: help, Buckets: buckets}
		return factory.NewHistogramVec(options, labels(more...))
	}
	seconds := []float64{0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30}
	return &metrics{
		dispatched:   counter("dispatched_requests_total", "Requests that were given seats."),
		rejected:     counter("rejected_requests_total", "Requests that were given no seats, by reason.", "reason"),
		waiting:      gauge("current_inqueue_requests", "Requests in a queue now."),
		waitingSeats: gauge("current_inqueue_seats", "Seats that the queued requests want."),
		running:      gauge("current_executing_requests", "Requests that hold seats now."),
		runningSeats: gauge("current_executing_seats", "Seats that are held now."),
		queueLength: histogram("request_queue_length_after_enqueue",
			"Length of the queue that a request had to wait in.", []float64{0, 10, 25, 50, 100, 250, 500, 1000}),
		wait: histogram("request_wait_duration_seconds", "Time spent waiting for seats, by whether they came.",
			seconds, "execute"),
		execution: histogram("request_execution_seconds", "Time for which seats were held.", seconds, "type"),
		estimatedSeats: histogram("work_estimated_seats", "Seats that a request was judged to need.",
			[]float64{1, 2, 4, 8, 16, 32, 64, 100}),
	}
}

// routeMetrics are the series of one schema and level, looked up once.
type routeMetrics struct {
	dispatched                                       prometheus.Counter
	rejected                                         *prometheus.CounterVec
	waiting, running                                 occupancy
	queueLength, estimatedSeats                      prometheus.Observer
	fruitfulWait, vainWait, execution, watchStarting prometheus.Observer
}

type occupancy struct{ requests, seats prometheus.Gauge }

func (o occupancy) add(sign, seats int) {
	o.requests.Add(float64(sign))
	o.seats.Add(float64(sign * seats))
}

func (m *metrics) of(level, schema string) *routeMetrics {
	series := func(gauge *prometheus.GaugeVec) prometheus.Gauge { return gauge.WithLabelValues(level, schema) }
	return &routeMetrics{
		dispatched:     m.dispatched.WithLabelValues(level, schema),
		rejected:       m.rejected.MustCurryWith(prometheus.Labels{"priority_level": level, "flow_schema": schema}),
		waiting:        occupancy{series(m.waiting), series(m.waitingSeats)},
		running:        occupancy{series(m.running), series(m.runningSeats)},
		queueLength:    m.queueLength.WithLabelValues(level, schema),
		estimatedSeats: m.estimatedSeats.WithLabelValues(level, schema),
		fruitfulWait:   m.wait.WithLabelValues(level, schema, "true"),
		vainWait:       m.wait.WithLabelValues(level, schema, "false"),
		execution:      m.execution.WithLabelValues(level, schema, "regular"),
		watchStarting:  m.execution.WithLabelValues(level, schema, "watch"),
	}
}

func (m *routeMetrics) settled(call *call, outcome fair.Outcome, waited time.Duration) {
	if call.queued {
		m.waiting.add(-1, call.claim.Seats)
	}
	if outcome == fair.Dispatched {
		m.dispatched.Inc()
		m.running.add(1, call.claim.Seats)
		m.fruitfulWait.Observe(waited.Seconds())
		return
	}
	m.rejected.WithLabelValues(reasons[outcome]).Inc()
	if call.queued {
		m.vainWait.Observe(waited.Seconds())
	}
}

func (m *routeMetrics) finished(call *call, held time.Duration) {
	m.running.add(-1, call.claim.Seats)
	if call.request.LongRunning {
		m.watchStarting.Observe(held.Seconds())
	} else {
		m.execution.Observe(held.Seconds())
	}
}

type levelGauge struct {
	description *prometheus.Desc
	read        func(*fair.Level[*call]) int
}

func gaugeOf(name, help string, read func(*fair.Level[*call]) int) levelGauge {
	return levelGauge{prometheus.NewDesc(metricPrefix+name, help, []string{"priority_level"}, nil), read}
}

var levelGauges = []levelGauge{
	gaugeOf("nominal_limit_seats", "Seats that the level's shares come to.",
		func(l *fair.Level[*call]) int { return l.Bounds().Nominal }),
	gaugeOf("lower_limit_seats", "Seats that the level never lends.",
		func(l *fair.Level[*call]) int { return l.Bounds().Lower }),
	gaugeOf("upper_limit_seats", "The most seats that the level may have by borrowing.",
		func(l *fair.Level[*call]) int { return l.Bounds().Upper }),
	gaugeOf("current_limit_seats", "Seats that the level has now.", (*fair.Level[*call]).Limit),
	gaugeOf("demand_seats_high_watermark", "The most seats that the level has lately wanted at once.",
		(*fair.Level[*call]).Demand),
}

// collectLevels reads the levels when it is scraped, so a deleted level's series go with it.
func (c *Controller) collectLevels(out chan<- prometheus.Metric) {
	var samples []prometheus.Metric
	c.mu.Lock()
	c.scheduler.Advance(time.Now())
	for _, level := range c.scheduler.Levels() {
		for _, gauge := range levelGauges {
			value, name := float64(gauge.read(level)), level.Spec().Name
			sample := prometheus.MustNewConstMetric(gauge.description, prometheus.GaugeValue, value, name)
			samples = append(samples, sample)
		}
	}
	c.unlock()
	for _, sample := range samples {
		out <- sample
	}
}
