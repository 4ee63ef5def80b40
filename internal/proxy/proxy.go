// Package proxy is a reverse proxy that puts the engine's own write API behind the guard.
// It holds no durable state, and lends no privilege: every request upstream carries its caller's credentials.
//
// A request is routed (routes.go), read and parsed (body.go, options.go, parse.go), and its actions are
// sorted by what they need (plan.go, pipelines.go). The engine is asked about whatever looks malformed (vet.go).
// Then the actions on covered IDs go to the guard (work.go, guarded.go), the others pass on (forward.go),
// and all are answered (failure.go, reply.go).
package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/olivere/elastic/v7"
	"golang.org/x/sync/semaphore"

	"github.com/createonce/createonce/guard"
)

// Config is a proxy's whole set-up. It has no defaults.
type Config struct {
	Upstream  *url.URL
	Transport http.RoundTripper
	// TransportHoldsBodies says that Transport reads each body into memory, as a signer must.
	TransportHoldsBodies bool
	// OwnIdentity says that Transport gives each request the proxy's own credentials, so the callers' are dropped.
	OwnIdentity bool
	// OwnTransport has the proxy's own credentials, if it has any. They serve to read the registry's state, and no client's request.
	OwnTransport http.RoundTripper
	// Client returns a client of Upstream that uses this transport.
	Client   func(http.RoundTripper) (*elastic.Client, error)
	Registry string
	Guard    guard.Config

	Duplicates Duplicates
	// Observe changes no request and no reply. It claims what was written, and counts what the guard would have done.
	Observe bool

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
	config    Config
	upstream  *httputil.ReverseProxy
	callers   *callers
	inFlight  *semaphore.Weighted
	metrics   *metrics
	alarms    *alarms
	observing sync.WaitGroup
	// observed bounds what Observe holds, apart from inFlight, so that it can never turn a request away.
	observed *semaphore.Weighted
}

// New returns a proxy. It sends no request.
func New(config Config) (*Proxy, error) {
	config.MaxBodyBytes = min(config.MaxBodyBytes, config.MaxInFlightBytes-requestWeight)
	if config.MaxBodyBytes < 1 {
		return nil, fmt.Errorf("--max-body-bytes must be positive, and --max-in-flight-bytes above %d", requestWeight)
	}
	// One caller may fill half of the proxy, so that its stalled requests leave room in its guard for its new ones.
	config.Guard.MaxInFlightBytes = int(min(config.MaxInFlightBytes/2, math.MaxInt32))
	config.Guard.MaxInFlight = config.Guard.MaxInFlightBytes / (4 * actionWeight)
	p := &Proxy{inFlight: semaphore.NewWeighted(config.MaxInFlightBytes), metrics: newMetrics(), alarms: newAlarms(config.Logger)}
	p.observed = semaphore.NewWeighted(config.MaxInFlightBytes)
	config.Guard.Logger = slog.New(summing{config.Logger.Handler(), p.alarms})
	config.Transport = measured{config.Transport, p.metrics}
	p.config = config
	if config.Observe {
		p.metrics.observing.Set(1)
	}
	p.upstream = p.newReverseProxy()
	var err error
	p.callers, err = newCallers(config, p.metrics)
	return p, err
}

// Start reads the registry's scopes if it can, so that their metrics exist before the first request.
func (p *Proxy) Start(ctx context.Context) { _, _ = p.callers.openOwn(ctx) }

// Close waits for the work that requests have left.
func (p *Proxy) Close(ctx context.Context) error {
	defer p.alarms.flush()
	drained := make(chan struct{})
	go func() {
		p.observing.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-ctx.Done(): // upkeep claims the rest
	}
	return p.callers.close(ctx)
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	r = r.WithContext(withLabels(r.Context(), r.Header))
	if p.config.OwnIdentity {
		maps.DeleteFunc(r.Header, func(name string, _ []string) bool { return isCredential(name) })
	}
	noteForwarding(r)
	x := &exchange{Proxy: p, budget: p.inFlight, r: r, route: routeOf(r)}
	x.w = &replyWriter{ResponseWriter: w, status: http.StatusOK}
	defer func() {
		x.keepRoom(0)
		p.metrics.noteRequest(x.route.kind, x.w.status, time.Since(began))
	}()
	if p.config.Observe {
		x.observe()
		return
	}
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
	w               *replyWriter
	r               *http.Request
	route           route
	caller          *caller
	derivesIDs      bool                // some scope gives an ID to a document that has none
	budget          *semaphore.Weighted // from which it takes its room
	room            int64               // its share of the limit on work in flight
	hasDeadline     bool                // for reading its body
	sent            []byte              // its body as it came, once that has been read
	compressedBytes int                 // the size of that, if it is compressed
}

// serve does all but send the reply, so that a client that is slow to take it holds nothing else.
func (x *exchange) serve() (response, error) {
	switch x.route.kind {
	case refused:
		return response{}, refuse(reasonUnsupported, http.StatusBadRequest, x.route.why)
	case passing:
		return x.pass(), nil
	case multiGet:
		return x.serveMultiGet()
	case bulk:
		return x.serveBulk()
	}
	if err := x.open(); err != nil {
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
	if x.route.kind == read {
		return x.serveRead()
	}
	return x.serveSingle()
}
