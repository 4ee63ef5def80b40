package proxy

import (
	"log/slog"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics has no label that a client chooses, so it is bounded and tells nothing about callers.
type metrics struct {
	registry         *prometheus.Registry
	requests         *prometheus.CounterVec
	duration         *prometheus.HistogramVec
	actions          *prometheus.CounterVec
	refusals         *prometheus.CounterVec
	moved, withoutID prometheus.Counter
	missingFields    *prometheus.CounterVec
	inFlight         prometheus.Gauge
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
		refusals:      counters("createonce_refusals_total", "Requests and actions that createonce refused, by reason.", "reason"),
		withoutID:     counters("createonce_without_id_total", "Writes to covered indices that had no ID, and so passed unguarded.").WithLabelValues(),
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

// noteRefusal counts and logs a failure, if it is of createonce's making.
func (p *Proxy) noteRefusal(f *failure, count int) {
	if f.reason != nil {
		p.metrics.refusals.WithLabelValues(f.reason.label).Add(float64(count))
		p.alarms.refused(f, count)
	}
}

// report counts the answers, and tells the operator of those that they would not expect.
func (w *work) report() {
	var (
		counts   [outcomes]int
		moved    int
		refusals = map[*reason][]*failure{}
	)
	for i := range w.actions {
		got := &w.actions[i].answer
		counts[got.outcome]++
		if got.moved {
			moved++
		}
		if f := got.failure; f != nil && f.reason != nil {
			refusals[f.reason] = append(refusals[f.reason], f)
		}
	}
	for outcome, count := range counts {
		if count > 0 {
			w.metrics.actions.WithLabelValues(outcomeNames[outcome]).Add(float64(count))
		}
	}
	for _, alike := range refusals {
		w.noteRefusal(alike[0], len(alike))
	}
	w.metrics.moved.Add(float64(moved))
	for field, count := range w.missingFields {
		w.metrics.missingFields.WithLabelValues(field).Add(float64(count))
		w.alarms.say(slog.LevelWarn, "documents lack a field of --id-hash, so each is hashed whole, and only an exact replay is a duplicate",
			count, slog.String("field", field))
	}
	if counts[forwarded] > 0 {
		w.reportPassing()
	}
}

// reportPassing counts the documents that reach a covered index with no ID. Only a count depends on it, so an old look-up will do.
func (w *work) reportPassing() {
	wanted, counts := map[string]*target{}, map[string]int{}
	for i := range w.actions {
		if a := &w.actions[i]; !a.hasID && a.offersDocument() && a.index != "" && (!a.answered() || a.answer.outcome == forwarded) {
			wanted[a.index] = nil
			counts[a.index]++
		}
	}
	if len(wanted) == 0 || w.caller.unusable != nil || w.caller.targets.fill(w.r.Context(), wanted, anyTarget) != nil {
		return
	}
	for name, t := range wanted {
		if t.covered {
			w.metrics.withoutID.Add(float64(counts[name]))
		}
	}
}
