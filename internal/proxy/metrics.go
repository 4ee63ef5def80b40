package proxy

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/createonce/createonce/internal/store/scope"
	"github.com/createonce/createonce/upkeep"
)

// metrics has no label that a client chooses, so it is bounded and tells nothing about callers.
// Every series exists from the start, because a rate misses the first event of one that appears with it.
type metrics struct {
	registry *prometheus.Registry

	requests, actions, refusals, missingFields *prometheus.CounterVec
	moved, withoutID                           prometheus.Counter
	duration                                   *prometheus.HistogramVec
	inFlight                                   prometheus.Gauge

	observed   *prometheus.CounterVec
	unobserved prometheus.Counter
	observing  prometheus.Gauge

	upstreamDuration *prometheus.HistogramVec
	upstreamErrors   *prometheus.CounterVec

	registryHealth                           *prometheus.GaugeVec
	registryClaims, registryBytes, upkeepWas prometheus.Gauge
	upkeepWork                               *prometheus.CounterVec
	upkeepFailures                           prometheus.Counter

	mu     sync.Mutex
	scopes map[string]bool // those that have a label of their own
}

var (
	routeLabels  = []string{string(passing), string(refused), string(bulk), string(write), string(read), string(multiGet), string(typed)}
	statusLabels = []string{"200", "201", "400", "401", "403", "404", "409", "413", "429", "500", "502", "503", "504", "none", "other"}
	healthLabels = []string{"green", "yellow", "red"}
)

func newMetrics() *metrics {
	r := prometheus.NewRegistry()
	r.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(prometheus.WrapRegistererWithPrefix("createonce_", r))
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	counter := func(name, help string) prometheus.Counter { return counters(name, help).WithLabelValues() }
	gauge := func(name, help string) prometheus.Gauge {
		return auto.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	histograms := func(name, help, label string) *prometheus.HistogramVec {
		return auto.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help}, []string{label})
	}
	m := &metrics{
		registry:      r,
		requests:      counters("requests_total", "Requests, by route and status.", "route", "status"),
		duration:      histograms("request_duration_seconds", "Time to answer a request.", "route"),
		actions:       counters("actions_total", "Actions of requests that reach a guarded index, by scope and outcome.", "scope", "outcome"),
		refusals:      counters("refusals_total", "Requests and actions that createonce refused, by reason.", "reason"),
		moved:         counter("moved_total", "Documents that a write took from another index or routing."),
		withoutID:     counter("without_id_total", "Writes to covered indices that had no ID, and so passed unguarded."),
		missingFields: counters("id_hash_missing_total", "Documents that lack this field of --id-hash, and so were hashed whole.", "field"),
		inFlight:      gauge("in_flight_bytes", "Work in flight, as counted against its limit."),

		observed:   counters("observed_total", "Writes that --observe has seen, by what the guard would have done.", "would"),
		unobserved: counter("unobserved_total", "Requests and batches whose documents --observe has left to upkeep."),
		observing:  gauge("observing", "1 under --observe, and else 0."),

		upstreamDuration: histograms("upstream_duration_seconds", "Time until the engine begins to answer.", "kind"),
		upstreamErrors:   counters("upstream_errors_total", "Requests to the engine that failed as a whole.", "cause"),

		registryHealth: auto.NewGaugeVec(prometheus.GaugeOpts{Name: "registry_health", Help: "1 for the registry's health, if it is known."}, []string{"status"}),
		registryClaims: gauge("registry_claims", "Claims in the registry, as of its last refresh."),
		registryBytes:  gauge("registry_bytes", "Size of the registry's primary shards."),
		upkeepWas:      gauge("upkeep_last_success_timestamp_seconds", "When any process last finished a round of upkeep."),
		upkeepWork:     counters("upkeep_total", "What upkeep has done and found in this process.", "work"),
		upkeepFailures: counter("upkeep_failures_total", "Rounds of upkeep that this process could not finish."),
		scopes:         map[string]bool{},
	}
	m.startAtZero()
	return m
}

func (m *metrics) startAtZero() {
	for _, route := range routeLabels {
		m.duration.WithLabelValues(route)
		for _, status := range statusLabels {
			m.requests.WithLabelValues(route, status)
		}
	}
	for _, why := range reasons {
		m.refusals.WithLabelValues(why.label)
	}
	for _, would := range []string{wouldStore, wouldStop, wouldMove, wouldRefuse} {
		m.observed.WithLabelValues(would)
	}
	for _, kind := range []string{"write", "read", "other"} {
		m.upstreamDuration.WithLabelValues(kind)
	}
	for _, cause := range []string{"no_answer", "throttled", "server_error"} {
		m.upstreamErrors.WithLabelValues(cause)
	}
	m.startOutcomes(noScope)
	m.noteUpkeep(upkeep.Report{})
}

// The labels of an action that is in no scope, and of the scopes beyond the first mostScopes.
const (
	noScope, otherScopes = "(none)", "(other)"
	mostScopes           = 50
)

func (m *metrics) startOutcomes(label string) {
	for _, outcome := range outcomeNames {
		m.actions.WithLabelValues(label, outcome)
	}
}

// noteScopes starts the series of the scopes that are new. The tenants of one scope share its label.
func (m *metrics) noteScopes(scopes scope.List) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range scopes {
		if _, known := m.scopes[s.Name]; known {
			continue
		}
		m.scopes[s.Name] = len(m.scopes) < mostScopes
		m.startOutcomes(m.labelOf(s.Name))
		for _, field := range s.IDHash {
			if !strings.HasSuffix(field, "?") {
				m.missingFields.WithLabelValues(field)
			}
		}
	}
}

func (m *metrics) labelOf(scope string) string {
	switch {
	case scope == "":
		return noScope
	case m.scopes[scope]:
		return scope
	default:
		return otherScopes
	}
}

func (m *metrics) addActions(scope string, got outcome, count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.actions.WithLabelValues(m.labelOf(scope), outcomeNames[got]).Add(float64(count))
}

func (m *metrics) noteRequest(route kind, status int, took time.Duration) {
	label := strconv.Itoa(status)
	switch {
	case status == statusHungUp:
		label = "none"
	case !slices.Contains(statusLabels, label):
		label = "other"
	}
	m.requests.WithLabelValues(string(route), label).Inc()
	m.duration.WithLabelValues(string(route)).Observe(took.Seconds())
}

// NoteUpkeep exports what a round of upkeep has found.
func (p *Proxy) NoteUpkeep(report upkeep.Report) { p.metrics.noteUpkeep(report) }

func (m *metrics) noteUpkeep(report upkeep.Report) {
	work := report.Round
	for label, count := range map[string]int64{
		"released": work.Released, "followed": work.Followed, "settled": work.Settled, "claimed": work.Claimed, "duplicates": work.Duplicates,
	} {
		m.upkeepWork.WithLabelValues(label).Add(float64(count))
	}
	for _, status := range healthLabels {
		m.registryHealth.WithLabelValues(status).Set(0)
	}
	if slices.Contains(healthLabels, report.Health) {
		m.registryHealth.WithLabelValues(report.Health).Set(1)
	}
	if report.Bytes > 0 {
		m.registryClaims.Set(float64(report.Claims))
		m.registryBytes.Set(float64(report.Bytes))
	}
	if !report.LastSuccess.IsZero() {
		m.upkeepWas.Set(float64(report.LastSuccess.Unix()))
	}
	if report.Err != nil {
		m.upkeepFailures.Inc()
	}
}

// measured is a transport that counts its requests.
type measured struct {
	next    http.RoundTripper
	metrics *metrics
}

func (t measured) RoundTrip(req *http.Request) (*http.Response, error) {
	began := time.Now()
	res, err := t.next.RoundTrip(req)
	kind := "other"
	switch path := req.URL.Path; {
	case strings.HasSuffix(path, "/_bulk"):
		kind = "write"
	case strings.HasSuffix(path, "/_mget"):
		kind = "read"
	}
	switch {
	case err != nil && errors.Is(req.Context().Err(), context.Canceled): // its caller has gone, or a second copy has answered
		return nil, err
	case err != nil:
		t.metrics.upstreamErrors.WithLabelValues("no_answer").Inc()
	case res.StatusCode == http.StatusTooManyRequests:
		t.metrics.upstreamErrors.WithLabelValues("throttled").Inc()
	case res.StatusCode >= http.StatusInternalServerError:
		t.metrics.upstreamErrors.WithLabelValues("server_error").Inc()
	}
	t.metrics.upstreamDuration.WithLabelValues(kind).Observe(time.Since(began).Seconds())
	return res, err
}
