package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
)

// work is a request's actions, sorted by what they need.
type work struct {
	*exchange
	options   options
	actions   []action
	forwarder *forwarder
	untouched []*action            // outside the registry, or with no ID
	byID      map[string][]*action // the rest, in order
	ids       []string
}

// sort decides the way of each action. One that cannot be honoured gets its answer here.
func (x *exchange) sort(actions []action, o options) (*work, error) {
	w := &work{exchange: x, options: o, actions: actions, forwarder: newForwarder(x.caller.client, o.upstream), byID: make(map[string][]*action, len(actions))}
	targets := map[string]target{}
	for i := range actions {
		a := &actions[i]
		t, known := targets[a.index]
		if !known {
			var err error
			if t, err = x.caller.target(x.r.Context(), a.index); err != nil {
				return nil, err
			}
			targets[a.index] = t
		}
		if !t.covered || !a.hasID && (!x.config.IDHash.IsSet() || !a.guarded()) {
			w.untouched = append(w.untouched, a)
			continue
		}
		if err := x.prepare(a, t); err != nil {
			a.answer = x.failed(a, err)
			continue
		}
		if w.byID[a.id] == nil {
			w.ids = append(w.ids, a.id)
		}
		w.byID[a.id] = append(w.byID[a.id], a)
	}
	return w, nil
}

func (x *exchange) prepare(a *action, t target) (err error) {
	if a.verb == verbIndex && a.createOnly {
		a.verb = verbCreate
	}
	switch {
	case a.unsupported != "":
		return unsupported(a.unsupported)
	case a.verb == verbCreate && a.conditional:
		return unsupported("[if_seq_no] on a create")
	case a.requireAlias && !t.isAlias && a.verb != verbDelete:
		return newFailure(http.StatusNotFound, "index_not_found_exception",
			fmt.Sprintf("no such index [%s] and [require_alias] request flag is [true] and [%[1]s] is not an alias", a.index))
	case a.hasID:
		return es.CheckID(a.id)
	}
	if a.body, err = es.DocumentLine(a.body); err != nil {
		return err
	}
	if a.id, err = x.config.IDHash.ID(address.Fields{Object: gjson.ParseBytes(a.body)}); err != nil {
		return fault.Reject(fmt.Errorf("--id-hash: %w", err))
	}
	return nil
}

func unsupported(what string) error {
	return refuse(http.StatusBadRequest, what+" cannot be honoured on a guarded index")
}

// run answers every action. IDs do not wait for one another.
func (w *work) run() error {
	if w.options.defaults.unsupported != "" {
		return unsupported(w.options.defaults.unsupported)
	}
	// Each action retries for RetryFor. This bounds their sum.
	ctx, cancel := context.WithTimeout(w.r.Context(), 3*w.config.Guard.RetryFor)
	defer cancel()

	var (
		together []*action
		chains   [][]*action
	)
	for _, id := range w.ids {
		chain := w.byID[id]
		if len(chain) == 1 && chain[0].guarded() || !slices.ContainsFunc(chain, func(a *action) bool { return a.verb != verbCreate }) {
			together = append(together, chain...)
		} else {
			chains = append(chains, chain)
		}
	}
	const chainsAtOnce = 2000
	var running errgroup.Group
	running.SetLimit(chainsAtOnce)
	start := func(do func()) { running.Go(func() error { do(); return nil }) }
	start(func() { w.passOn(ctx) })
	start(func() { w.guardAll(ctx, together) })
	for _, chain := range chains {
		start(func() { w.runInOrder(ctx, chain) })
	}
	_ = running.Wait()
	w.metrics.observeActions(w.actions)
	return nil
}

func (w *work) passOn(ctx context.Context) {
	if len(w.untouched) == 0 {
		return
	}
	for i, got := range w.forwarder.sendAsTheyAre(ctx, w.r.URL.EscapedPath(), w.untouched) {
		a := w.untouched[i]
		if a.answer = got.answer; got.err != nil {
			a.answer = w.failed(a, got.err)
		}
	}
}

func (w *work) request(a *action, body []byte) guard.Request {
	return guard.Request{
		ID: a.id, Index: a.index, Routing: a.routing, Pipeline: a.pipeline, Body: body, Refresh: w.options.refresh,
		Replace: a.verb == verbIndex,
		Fetch:   w.config.DuplicatesOK && w.route.kind != bulk, // strict clients want a version in that reply
	}
}

func (w *work) guardAll(ctx context.Context, actions []*action) {
	requests := make([]guard.Request, len(actions))
	for i, a := range actions {
		requests[i] = w.request(a, a.body)
	}
	results, _ := w.caller.guard.CreateOrLocateAll(ctx, requests) // each result has its own error
	for i, a := range actions {
		a.answer = w.fromResult(a, &results[i])
	}
}

var errOutOfTurn = busy("an earlier action on this ID must be sent again first")

func (w *work) runInOrder(ctx context.Context, chain []*action) {
	for i, a := range chain {
		switch {
		case i > 0 && chain[i-1].answer.retryable():
			a.answer = w.failed(a, errOutOfTurn)
		case a.guarded():
			w.guardAll(ctx, chain[i:i+1])
		default:
			var err error
			if a.answer, err = w.reach(ctx, a); err != nil {
				a.answer = w.failed(a, err)
			}
		}
	}
}

// reach takes an update, a delete or a conditional index action to the document. Only the guard makes one.
func (w *work) reach(ctx context.Context, a *action) (answer, error) {
	body, upsert, err := withoutUpsert(a)
	if err != nil {
		return answer{}, err
	}
	const rounds = 3 // a document that keeps appearing and vanishing is the client's to retry
	for range rounds {
		place, present, err := w.caller.locate(ctx, a.id)
		if err == nil {
			err = w.caller.checkDocAsUpsert(ctx, a, place)
		}
		if err != nil {
			return answer{}, err
		}
		if !present && upsert != nil {
			result, _ := w.caller.guard.CreateOrLocate(ctx, w.request(a, upsert))
			if result.Outcome != guard.Located {
				return w.fromResult(a, &result), nil
			}
			continue
		}
		got, err := w.forwarder.send(ctx, a, place, body)
		if err != nil || upsert == nil || got.status != http.StatusNotFound {
			return got, err
		}
	}
	return answer{}, busy("the document keeps being created and deleted")
}
