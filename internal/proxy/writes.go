package proxy

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

func (x *exchange) serveBulk() (response, error) {
	began := time.Now()
	// Wrong credentials are refused before the body takes memory. After any other failure, the reply needs its items.
	err := x.open()
	if err != nil && blameFor(err) == theCredentials {
		return response{}, err
	}
	o, body, readErr := x.readBulk()
	if readErr != nil {
		return response{}, readErr
	}
	for {
		w, parseErr := x.parseWork(o, body)
		if parseErr != nil {
			return response{}, parseErr
		}
		if res, isAnswered, err := w.tryBulk(err); isAnswered {
			return res, err
		}
		// Without the proxy this bulk would be stored, and some shippers give up after a few tries. So each try lasts.
		const pause = 500 * time.Millisecond
		if !w.waitsForRegistry() || time.Since(began) > x.config.Guard.RetryFor || fault.Sleep(x.r.Context(), pause) != nil {
			w.report()
			return w.bulkResponse(time.Since(began))
		}
		err = x.open()
	}
}

func (x *exchange) readBulk() (options, []byte, error) {
	o, err := parseOptions(x.route)
	if err != nil {
		return o, nil, err
	}
	body, err := x.readBody()
	if err != nil {
		return o, nil, err
	}
	// Most actions have two lines. Their number is known only once they take memory.
	return o, body, x.holdWork(body, bytes.Count(body, newline)/2)
}

func (x *exchange) parseWork(o options, body []byte) (*work, error) {
	actions, err := parseBulk(body, o.defaults)
	if err != nil {
		return nil, cmp.Or(x.askEngine(body, o.newParams), err)
	}
	return x.newWork(o, actions), x.holdWork(body, len(actions))
}

// tryBulk gives each action its answer, unless the bulk passes through or is refused as a whole.
func (w *work) tryBulk(openErr error) (res response, isAnswered bool, err error) {
	if err = openErr; err == nil {
		err = w.sort()
	}
	if err == nil && len(w.guarded) == 0 {
		w.reportPassing()
		return w.passAsSent(w.route.bulkPath()), true, nil
	}
	if err == nil {
		err = w.prepareAll()
	}
	if err != nil {
		return response{}, !w.failUnsent(err), err
	}
	if refusal := w.run(w.r.Context()); refusal != nil {
		w.report()
		return *refusal, true, nil
	}
	return response{}, false, nil
}

// waitsForRegistry reports whether a fault of the registry has kept the bulk from changing anything.
func (w *work) waitsForRegistry() bool {
	whole := w.wholeFailure()
	return whole != nil && whole.reason == reasonRegistry && !slices.ContainsFunc(w.actions, func(a action) bool { return a.answer.mayHaveChanged() })
}

func (x *exchange) newWork(o options, actions []action) *work {
	s := style{traces: x.tracesErrors(), forcedRefresh: o.refresh == guard.RefreshNow}
	return &work{exchange: x, options: o, style: s, actions: actions}
}

// failUnsent gives every action the failure of a bulk that was not sent, and reports true, if it is to be sent again.
func (w *work) failUnsent(err error) bool {
	f := w.failureOf(err)
	for i := range w.actions {
		w.actions[i].answer = failed(&w.actions[i], f)
	}
	return f.mayResend()
}

// retriesOnlyThrottling knows the OpenTelemetry Collector, which by default drops a bulk for any failure but 429.
var retriesOnlyThrottling = regexp.MustCompile(`(?i)opentelemetry|\botel`)

// bulkResponse gives a failure of the whole both a status and items, as some shippers read only the one and some only the other.
func (w *work) bulkResponse(took time.Duration) (response, error) {
	whole := w.wholeFailure()
	switch {
	case whole == nil:
		return response{status: http.StatusOK, body: w.style.bulkReply(w.actions, took, nil)}, nil
	case whole.status == http.StatusUnauthorized:
		return response{}, whole
	case retriesOnlyThrottling.MatchString(w.r.UserAgent()):
		whole = new(*whole)
		whole.status = http.StatusTooManyRequests
	}
	return response{status: whole.status, body: w.style.bulkReply(w.actions, took, whole), failure: whole}, nil
}

var errMayBeTyped = refuse(reasonUnsupported, http.StatusBadRequest,
	"the engine could take this path for a write with a mapping type, which would bypass the guard; use _doc, _create or _update")

// serveSingle runs a single-document request as a bulk of one.
func (x *exchange) serveSingle() (response, error) {
	o, optionsErr := parseOptions(x.route)
	w := x.newWork(o, []action{o.defaults})
	a := &w.actions[0]
	a.hasID = a.hasID || x.route.kind == typed
	if err := w.lookUp(); err != nil {
		return response{}, err
	}
	switch {
	case a.target != nil && a.target.Err != nil:
		return response{}, a.target.Err
	case a.passes() && !a.needsPipelines:
		w.reportPassing()
		return x.pass(), nil
	case x.route.kind == typed:
		return response{}, errMayBeTyped
	case optionsErr != nil:
		return response{}, optionsErr
	}
	body, err := x.readBody()
	if err != nil {
		return response{}, err
	}
	if len(body) == 0 && a.verb != verbDelete {
		return response{}, errNoBody
	}
	a.body = bytes.TrimPrefix(body, byteOrderMark)
	if err := w.sortLookedUp(); err != nil {
		return response{}, err
	}
	if len(w.guarded) == 0 {
		w.reportPassing()
		return x.passAsSent(x.r.URL.EscapedPath()), nil
	}
	if err := w.prepareAll(); err != nil {
		return response{}, err
	}
	w.run(x.r.Context())
	w.report()
	if a.answer.outcome == created {
		x.w.Header().Set("Location", location(a))
	}
	if f := a.answer.failure; f != nil {
		return x.failureResponse(f), nil
	}
	return response{status: a.answer.status, body: append(w.style.appendFields(nil, a), '}')}, nil
}

func location(a *action) string {
	path := es.Path(a.answer.index, "_doc", a.id)
	if routing := a.answer.stored.Routing; routing != "" {
		return path + "?routing=" + url.QueryEscape(routing)
	}
	return path
}

// open finds the request's caller, and learns whether a write with no ID concerns the guard.
func (x *exchange) open() error {
	return x.retry(x.r.Context(), func() (err error) {
		x.caller, err = x.callers.get(x.r.Context(), identityOf(x.r.Header))
		if err != nil || x.route.kind == read || x.route.kind == multiGet {
			return err
		}
		x.derivesIDs, err = x.callers.derivesIDs(x.r.Context(), x.caller)
		return err
	})
}

// retry rides out an outage for a write. A read has nothing to lose, and hears of it at once.
func (x *exchange) retry(ctx context.Context, step func() error) error {
	if x.route.kind == read || x.route.kind == multiGet {
		return step()
	}
	return fault.Retry(ctx, x.config.Guard.RetryFor, step)
}
