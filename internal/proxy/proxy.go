// Package proxy is a reverse proxy that puts the engine's own write API behind the guard.
// It holds no durable state, and lends no privilege: every request upstream carries its caller's credentials.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/olivere/elastic/v7"
	"golang.org/x/sync/semaphore"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/address"
)

// Config is a proxy's whole set-up. It has no defaults.
type Config struct {
	Upstream  *url.URL
	Transport http.RoundTripper
	// Client returns a client of Upstream that sends this Authorization, through this transport.
	Client   func(authorization string, transport http.RoundTripper) (*elastic.Client, error)
	Registry string
	Guard    guard.Config

	DuplicatesOK bool
	IDHash       address.IDRule

	MaxBodyBytes     int64 // after decompression
	MaxInFlightBytes int64 // of all callers together
	MaxCallers       int
	Logger           *slog.Logger
}

// Proxy is an http.Handler.
type Proxy struct {
	config   Config
	upstream *httputil.ReverseProxy
	callers  *callers
	inFlight *semaphore.Weighted
	metrics  *metrics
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
	p := &Proxy{config: config, callers: callers, inFlight: semaphore.NewWeighted(config.MaxInFlightBytes), metrics: newMetrics(callers)}
	p.upstream = &httputil.ReverseProxy{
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
			refuse(http.StatusBadGateway, "the engine did not answer").writeTo(w)
		},
	}
	return p, nil
}

// Close waits for the work that cancelled requests have left.
func (p *Proxy) Close(ctx context.Context) error { return p.callers.close(ctx) }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route := routeOf(r)
	began, recorder := time.Now(), &statusRecorder{ResponseWriter: w, status: http.StatusOK}
	defer func() { p.metrics.observeRequest(route.kind, recorder.status, time.Since(began)) }()
	switch route.kind {
	case passing:
		p.upstream.ServeHTTP(recorder, r)
	case refused:
		refuse(http.StatusBadRequest, route.why).writeTo(recorder)
	default:
		x := &exchange{Proxy: p, w: recorder, r: r, route: route}
		defer x.releaseRoom()
		if err := x.serve(); err != nil {
			x.fail(err)
		}
	}
}

// exchange is one request that may concern the guard.
type exchange struct {
	*Proxy
	w      http.ResponseWriter
	r      *http.Request
	route  route
	caller *caller
	room   int64 // its share of the limit on work in flight
}

func (x *exchange) serve() (err error) {
	if err := x.takeRoom(requestWeight); err != nil {
		return err
	}
	if x.caller, err = x.callers.get(x.r.Context(), x.r.Header.Get("Authorization")); err != nil {
		return err
	}
	if x.route.kind == bulk {
		return x.serveBulk()
	}
	target, err := x.caller.target(x.r.Context(), x.route.index)
	switch {
	case err != nil:
		return err
	case !target.covered, x.route.id == "" && x.route.kind == write && !x.config.IDHash.IsSet():
		return x.pass()
	case x.route.kind == typed:
		return refuse(http.StatusBadRequest, "a path with a mapping type would bypass the guard; use _doc, _create or _update")
	case x.route.kind == read:
		return x.serveRead()
	default:
		return x.serveSingle()
	}
}

func (x *exchange) pass() error {
	x.upstream.ServeHTTP(x.w, x.r)
	return nil
}

func (x *exchange) fail(err error) {
	answer := x.answerFor(err)
	if challenge, ok := errors.AsType[challenged](err); ok {
		x.w.Header()["Www-Authenticate"] = challenge.header
	}
	x.setHeaders()
	answer.writeTo(x.w)
}

type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (s *statusRecorder) WriteHeader(status int) {
	s.status = status
	s.ResponseWriter.WriteHeader(status)
}

func (s *statusRecorder) Unwrap() http.ResponseWriter { return s.ResponseWriter }
