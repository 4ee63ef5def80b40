package proxy

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics has no label that a client chooses, so it is bounded and tells nothing about callers.
type metrics struct {
	registry      *prometheus.Registry
	requests      *prometheus.CounterVec
	duration      *prometheus.HistogramVec
	actions       *prometheus.CounterVec
	moved         prometheus.Counter
	missingFields *prometheus.CounterVec
	inFlight      prometheus.Gauge
}

func newMetrics(c *callers) *metrics {
	r := prometheus.NewRegistry()
	r.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(r)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "createonce_callers", Help: "Distinct credentials that have a guard."},
		func() float64 { return float64(c.recent.Len()) })
	return &metrics{
		registry:      r,
		requests:      counters("createonce_requests_total", "Requests, by route and status.", "route", "status"),
		actions:       counters("createonce_actions_total", "Actions of requests that reach a guarded index, by outcome.", "outcome"),
		moved:         counters("createonce_moved_total", "Documents that a write took from another index or routing.").WithLabelValues(),
		missingFields: counters("createonce_id_hash_missing_total", "Documents that lack this field of --id-hash, and so were hashed whole.", "field"),
		duration:      auto.NewHistogramVec(prometheus.HistogramOpts{Name: "createonce_request_duration_seconds", Help: "Time to answer a request."}, []string{"route"}),
		inFlight:      auto.NewGauge(prometheus.GaugeOpts{Name: "createonce_in_flight_bytes", Help: "Work in flight, as counted against its limit."}),
	}
}

func (m *metrics) observeRequest(route kind, status int, took time.Duration) {
	m.requests.WithLabelValues(string(route), strconv.Itoa(status)).Inc()
	m.duration.WithLabelValues(string(route)).Observe(took.Seconds())
}

func (w *work) noteMissingField(field string) {
	if w.missingFields == nil {
		w.missingFields = map[string]int{}
	}
	w.missingFields[field]++
}

// report counts the answers, and tells the operator of those that they would not expect.
func (w *work) report() {
	var (
		counts [outcomes]int
		moved  int
	)
	for i := range w.actions {
		a := &w.actions[i]
		counts[a.answer.outcome]++
		if a.answer.moved {
			moved++
		}
		if a.answer.outcome == differs {
			w.alarms.otherContent(a)
		}
	}
	for outcome, count := range counts {
		if count > 0 {
			w.metrics.actions.WithLabelValues(outcomeNames[outcome]).Add(float64(count))
		}
	}
	w.metrics.moved.Add(float64(moved))
	for field, count := range w.missingFields {
		w.metrics.missingFields.WithLabelValues(field).Add(float64(count))
		w.alarms.missingHashField(field)
	}
}
