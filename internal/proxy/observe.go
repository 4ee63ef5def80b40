package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/time/rate"

	"github.com/createonce/createonce/internal/es"
)

// metrics has no label that a client chooses, so it is bounded and tells nothing about callers.
type metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	actions  *prometheus.CounterVec
	inFlight prometheus.Gauge
	faults   rate.Sometimes // paces the log
}

func newMetrics(c *callers) *metrics {
	r := prometheus.NewRegistry()
	r.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(r)
	auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "createonce_callers", Help: "Distinct credentials that have a guard."},
		func() float64 { return float64(c.recent.Len()) })
	return &metrics{
		registry: r,
		requests: auto.NewCounterVec(prometheus.CounterOpts{Name: "createonce_requests_total", Help: "Requests, by route and status."}, []string{"route", "status"}),
		duration: auto.NewHistogramVec(prometheus.HistogramOpts{Name: "createonce_request_duration_seconds", Help: "Time to answer a request."}, []string{"route"}),
		actions:  auto.NewCounterVec(prometheus.CounterOpts{Name: "createonce_actions_total", Help: "Actions of requests that reach a guarded index, by outcome."}, []string{"outcome"}),
		inFlight: auto.NewGauge(prometheus.GaugeOpts{Name: "createonce_in_flight_bytes", Help: "Work in flight, as counted against its limit."}),
		faults:   rate.Sometimes{Interval: 10 * time.Second},
	}
}

func (m *metrics) observeRequest(route kind, status int, took time.Duration) {
	m.requests.WithLabelValues(string(route), strconv.Itoa(status)).Inc()
	m.duration.WithLabelValues(string(route)).Observe(took.Seconds())
}

func (m *metrics) observeActions(actions []action) {
	counts := map[string]float64{}
	for i := range actions {
		counts[actions[i].answer.outcome()]++
	}
	for outcome, count := range counts {
		m.actions.WithLabelValues(outcome).Add(count)
	}
}

func (a answer) outcome() string {
	switch {
	case a.retryable():
		return "retryable"
	case a.stored != nil:
		return a.stored.Outcome.String()
	case a.raw != "":
		return "forwarded"
	case a.status == http.StatusConflict:
		return "located"
	default:
		return "rejected"
	}
}

// Observer serves /metrics, /healthz and /readyz. The proxy is not ready once draining has ended.
func (p *Proxy) Observer(draining context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		// The proxy has no credentials, so an engine that asks for some is as ready as it can tell.
		_, err := p.callers.open(ctx, "")
		switch {
		case draining.Err() != nil:
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		case err == nil, es.HasStatus(err, http.StatusUnauthorized), es.HasStatus(err, http.StatusForbidden):
			_, _ = fmt.Fprintln(w, "ok")
		default:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	return mux
}
