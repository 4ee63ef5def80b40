// Package proxy is a reverse proxy that puts the engine's own write API behind the guard.
// It holds no durable state, and lends no privilege: every request upstream carries its caller's credentials.
//
// A request is routed (routes.go), read and parsed (body.go, options.go, parse.go), and its actions are
// sorted by what they need (pipelines.go, plan.go). Those on covered IDs go to the guard in one call
// (guarded.go), the others pass on (forward.go), and all are answered (failure.go, reply.go).
package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/olivere/elastic/v7"
	"golang.org/x/sync/semaphore"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/scope"
)

// Config is a proxy's whole set-up. It has no defaults.
type Config struct {
	Upstream  *url.URL
	Transport http.RoundTripper
	// TransportHoldsBodies says that Transport reads each body into memory, as a signer must.
	TransportHoldsBodies bool
	// Client returns a client of Upstream that sends this Authorization, through this transport.
	Client   func(authorization string, transport http.RoundTripper) (*elastic.Client, error)
	Registry string
	Guard    guard.Config

	Duplicates Duplicates
	// ResolvePipelines runs ingest pipelines ahead of each write, and guards the address that they choose.
	ResolvePipelines bool

	MaxBodyBytes     int64 // after decompression
	MaxInFlightBytes int64 // of all callers together
	MaxCallers       int
	Logger           *slog.Logger
}

// Duplicates says how a create of an existing ID is answered.
type Duplicates string

// The answers to a duplicate.
const (
	DuplicatesConflict Duplicates = "conflict" // the engine's 409
	DuplicatesSkip     Duplicates = "skip"     // success
	DuplicatesVerify   Duplicates = "verify"   // 409, or 400 if the stored document has other content
)

// Proxy is an http.Handler.
type Proxy struct {
	config   Config
	upstream *httputil.ReverseProxy
	callers  *callers
	inFlight *semaphore.Weighted
	metrics  *metrics
	alarms   *alarms
}

// New returns a proxy. It sends no request.
func New(config Config) (*Proxy, error) {
	if config.MaxBodyBytes < 1 || config.MaxInFlightBytes < config.MaxBodyBytes+requestWeight {
		return nil, fmt.Errorf("the limit on a body must be positive, and at least %d bytes below the limit on work in flight", requestWeight)
	}
	callers, err := newCallers(config)
	if err != nil {
		return nil, err
	}
	return &Proxy{
		config:   config,
		upstream: newReverseProxy(config),
		callers:  callers,
		inFlight: semaphore.NewWeighted(config.MaxInFlightBytes),
		metrics:  newMetrics(callers),
		alarms:   newAlarms(config.Logger),
	}, nil
}

func newReverseProxy(config Config) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			r.SetURL(config.Upstream)
		},
		Transport:     config.Transport,
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				config.Logger.Warn("the engine did not answer", "cause", err)
			}
			w.Header().Set("Content-Type", plainJSON)
			w.WriteHeader(http.StatusBadGateway)
			_, _ = w.Write(refuse(http.StatusBadGateway, "the engine did not answer").body())
		},
	}
}

// Close waits for the work that cancelled requests have left.
func (p *Proxy) Close(ctx context.Context) error { return p.callers.close(ctx) }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	x := &exchange{Proxy: p, r: r, route: routeOf(r)}
	x.w = &replyWriter{ResponseWriter: w, status: http.StatusOK}
	defer func() {
		x.keepRoom(0)
		p.metrics.observeRequest(x.route.kind, x.w.status, time.Since(began))
	}()
	res, err := x.serve()
	if err == nil && p.config.TransportHoldsBodies {
		res, err = x.holdPassingBody(res)
	}
	if err != nil {
		res = x.fail(err)
	}
	x.send(res)
}

// exchange is one request.
type exchange struct {
	*Proxy
	w           *replyWriter
	r           *http.Request
	route       route
	caller      *caller
	derivesIDs  bool  // some scope gives an ID to a document that has none
	room        int64 // its share of the limit on work in flight
	hasDeadline bool  // for reading its body
}

// serve does all but send the reply, so that a client that is slow to take it holds nothing else.
func (x *exchange) serve() (response, error) {
	switch {
	case x.route.kind == refused:
		return response{}, refuse(http.StatusBadRequest, x.route.why)
	case x.route.kind == passing:
		return x.pass(), nil
	case x.route.kind == write && !x.route.hasID && !x.config.ResolvePipelines && x.neverDerivesIDs():
		return x.pass(), nil
	case x.route.kind == multiGet:
		return x.serveMultiGet()
	}
	if err := x.retry(x.r.Context(), x.openCaller); err != nil {
		return response{}, err
	}
	if err := x.retry(x.r.Context(), x.readSettings); err != nil {
		return response{}, err
	}
	if x.route.untyped != "" {
		hasTypes, err := x.speaksTypes()
		switch {
		case err != nil:
			return response{}, err
		case hasTypes && x.route.id == "_mget":
			return x.serveMultiGet()
		case hasTypes:
			return x.passTo(x.route.untyped, x.r.URL.RawQuery), nil
		}
	}
	switch x.route.kind {
	case bulk:
		return x.serveBulk()
	case read:
		return x.serveRead()
	default:
		return x.serveSingle()
	}
}

func (x *exchange) openCaller() (err error) {
	x.caller, err = x.callers.get(x.r.Context(), x.r.Header.Get("Authorization"))
	return err
}

// readSettings learns whether a write with no ID concerns the guard.
func (x *exchange) readSettings() error {
	if x.route.kind == read {
		return nil
	}
	state := x.callers.lastState()
	if x.caller.denied == nil {
		var err error
		if state, err = x.caller.registry.State(x.r.Context()); err != nil {
			return registryFault{err}
		}
	}
	x.derivesIDs = scope.List(state.Scopes).DeriveIDs()
	return nil
}

// neverDerivesIDs reports whether a write with no ID can pass unread. It does so even if there is no registry to ask.
func (x *exchange) neverDerivesIDs() bool {
	err := x.openCaller()
	if err == nil {
		err = x.readSettings()
	}
	if err != nil {
		return !fault.Classify(err).Transient() && !scope.List(x.callers.lastState().Scopes).DeriveIDs()
	}
	return !x.derivesIDs
}

// retry rides out an outage for a write. A read has nothing to lose, and hears of it at once.
func (x *exchange) retry(ctx context.Context, step func() error) error {
	if x.route.kind == read || x.route.kind == multiGet {
		return step()
	}
	return fault.Retry(ctx, x.config.Guard.RetryFor, step)
}
