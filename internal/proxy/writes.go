package proxy

import (
	"bytes"
	"net/http"
	"net/url"
	"time"

	"github.com/createonce/createonce/internal/es"
)

func (x *exchange) serveBulk() (response, error) {
	began := time.Now()
	o, err := parseOptions(x.route, x.r.Header)
	if err != nil {
		return response{}, err
	}
	body, err := x.readBody()
	if err != nil {
		return response{}, err
	}
	// Most actions have two lines. Their number is known only once they take memory.
	if err := x.holdWork(body, bytes.Count(body, newline)/2); err != nil {
		return response{}, err
	}
	actions, err := parseBulk(body, o.defaults)
	if err != nil {
		return response{}, err
	}
	if err := x.holdWork(body, len(actions)); err != nil {
		return response{}, err
	}
	if err := x.findTargets(actions, x.mayConcernGuard); err != nil {
		return response{}, err
	}
	w, err := x.plan(actions, o)
	if err != nil {
		return response{}, err
	}
	if len(w.untouched) == len(actions) {
		return x.passWithBody(x.route.bulkPath(), x.r.URL.RawQuery, body), nil
	}
	if err := w.run(); err != nil {
		return response{}, err
	}
	if whole := wholeFailure(actions); whole != nil {
		return response{}, whole
	}
	return response{status: http.StatusOK, body: w.style.bulkReply(actions, time.Since(began))}, nil
}

// serveSingle runs a single-document request as a bulk of one.
func (x *exchange) serveSingle() (response, error) {
	actions := []action{{verb: x.route.verb, index: x.route.index, hasID: true}}
	if err := x.findTargets(actions, x.mayConcernGuard); err != nil {
		return response{}, err
	}
	a := &actions[0]
	found := a.target
	mayMove := x.config.ResolvePipelines && a.offersDocument()
	switch {
	case found.Err != nil:
		return response{}, found.Err
	case !mayMove && (!found.covered || x.route.kind == write && !x.route.hasID && len(found.scope.IDHash) == 0):
		return x.pass(), nil
	case x.route.kind == typed:
		return response{}, refuse(http.StatusBadRequest, "the engine could take this path for a write with a mapping type, "+
			"which would bypass the guard; use _doc, _create or _update")
	}
	o, err := parseOptions(x.route, x.r.Header)
	if err != nil {
		return response{}, err
	}
	*a = o.defaults
	a.target = found
	a.body, err = x.readBody()
	if err != nil {
		return response{}, err
	}
	if len(a.body) == 0 && a.verb != verbDelete {
		return response{}, errNoBody
	}
	body := a.body
	w, err := x.plan(actions, o)
	switch {
	case err != nil:
		return response{}, err
	case len(w.untouched) > 0 && mayMove:
		return x.passWithBody(x.r.URL.EscapedPath(), x.r.URL.RawQuery, body), nil
	case len(w.untouched) > 0:
		return response{}, failedValidation("id is missing")
	}
	if err := w.run(); err != nil {
		return response{}, err
	}
	if a.answer.outcome == created {
		x.w.Header().Set("Location", location(a))
	}
	return w.style.singleReply(a)
}

func location(a *action) string {
	path := es.Path(a.answer.index, "_doc", a.id)
	if routing := a.answer.stored.Routing; routing != "" {
		return path + "?routing=" + url.QueryEscape(routing)
	}
	return path
}
