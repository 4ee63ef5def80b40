package proxy

import (
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/cluster/pipeline"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/importer/address"
)

// mayConcernGuard reports whether an action has an ID, or would get one.
func (x *exchange) mayConcernGuard(a *action) bool {
	return a.hasID || x.derivesIDs && a.offersDocument()
}

// sort finds out which actions concern the guard.
func (w *work) sort() error {
	if err := w.lookUp(); err != nil {
		return err
	}
	return w.sortLookedUp()
}

// lookUp learns what it can without the actions' bodies.
func (w *work) lookUp() error {
	effects, err := w.pipelineEffects()
	if err != nil {
		return err
	}
	err = w.findTargets(w.actions, func(a *action) bool { return w.mayConcernGuard(a) || effects.of(a).Has(pipeline.SetsID) })
	for i := range w.actions {
		a := &w.actions[i]
		a.needsPipelines = a.target != nil && a.target.Err == nil && a.mayEndGuarded(effects.of(a))
	}
	return err
}

func (w *work) sortLookedUp() error {
	if err := w.resolvePipelines(); err != nil {
		return err
	}
	w.guarded = make([]*action, 0, len(w.actions))
	for i := range w.actions {
		if a := &w.actions[i]; !a.answered() && a.passes() {
			w.untouched = append(w.untouched, a)
		} else {
			w.guarded = append(w.guarded, a)
		}
	}
	return nil
}

// findTargets gives a target to each action that needs one.
//
// Only "covered" is taken from memory: a name can become an alias of a covered index at any moment.
// Nor does a remembered answer refuse an action that requires an alias or a stream, or tell a delete that its index is missing.
func (x *exchange) findTargets(actions []action, needs func(*action) bool) error {
	wanted := map[string]*target{}
	needsAlias := x.route.params.Has("require_alias")
	needsIndex := false
	needsStream := x.route.params.Has("require_data_stream")
	for i := range actions {
		a := &actions[i]
		if needs(a) && a.index != "" {
			wanted[a.index] = nil
			needsAlias = needsAlias || a.requireAlias
			needsIndex = needsIndex || a.verb == verbDelete
			needsStream = needsStream || a.requireStream
		}
	}
	trust := func(t *target) bool {
		return t.covered && (t.IsAlias || !needsAlias) && (t.Stream != "" || !needsStream) && (!t.Missing || !needsIndex)
	}
	ctx := x.r.Context()
	if err := x.retry(ctx, func() error { return x.caller.targets.fill(ctx, wanted, trust) }); err != nil {
		return err
	}
	if err := x.retry(ctx, func() error { return x.lookAhead(wanted, actions) }); err != nil {
		return err
	}
	for i := range actions {
		if needs(&actions[i]) {
			actions[i].target = wanted[actions[i].index]
		}
	}
	return nil
}

// lookAhead covers the missing indices that an action would make, and to which a template gives a covered alias.
func (x *exchange) lookAhead(targets map[string]*target, actions []action) error {
	seen := map[string]bool{}
	for i := range actions {
		a := &actions[i]
		t := targets[a.index]
		if t == nil || t.covered || !t.Missing || t.Err != nil || a.verb == verbDelete || seen[a.index] || x.caller.unusable != nil {
			continue
		}
		future, err := x.caller.withFutureAliases(x.r.Context(), t)
		if err != nil {
			return err
		}
		targets[a.index], seen[a.index] = future, true
	}
	return nil
}

// passes reports whether an action goes to the engine as it came.
func (a *action) passes() bool {
	if a.target == nil || a.hasRandomID {
		return true
	}
	getsID := a.hasID || a.offersDocument() && len(a.target.scope.IDHash) > 0
	return a.target.Err == nil && (!a.target.covered || !getsID)
}

// prepareAll fails the request if the engine would. A guarded action that cannot be honoured gets its answer here.
func (w *work) prepareAll() (err error) {
	if w.style.types, err = w.speaksTypes(); err != nil {
		return err
	}
	if err := w.vet(); err != nil {
		return err
	}
	for _, a := range w.guarded {
		if a.answered() {
			continue
		}
		if err := w.prepare(a); err != nil {
			w.failAction(a, err)
		}
	}
	return nil
}

func (w *work) prepare(a *action) error {
	a.verb = a.operation()
	switch {
	case a.target.Err != nil:
		return a.target.Err
	case a.hasID && a.id == "":
		return invalid("if _id is specified it must not be empty")
	case a.flaw != "":
		return unsupported(a.flaw)
	case a.requireAlias && !a.target.IsAlias && a.verb != verbDelete:
		return noSuchIndex(a.index, "require_alias", "an alias")
	case a.requireStream && a.target.Stream == "" && !a.target.Missing && a.verb != verbDelete:
		return noSuchIndex(a.index, "require_data_stream", "a data stream")
	case !a.hasID:
		return w.deriveID(a)
	case a.verb == verbUpdate:
		return prepareUpdate(a)
	default:
		return nil
	}
}

func noSuchIndex(name, flag, what string) *failure {
	reason := fmt.Sprintf("no such index [%s] and [%s] request flag is [true] and [%[1]s] is not %[3]s", name, flag, what)
	return newFailure(http.StatusNotFound, "index_not_found_exception", reason)
}

// documentLine is es.DocumentLine with the engine's error type.
func documentLine(body []byte) ([]byte, error) {
	line, err := es.DocumentLine(body)
	if err != nil {
		return nil, newFailure(http.StatusBadRequest, "mapper_parsing_exception", "failed to parse: "+err.Error()).because(reasonMalformed)
	}
	if len(line) == len(body) {
		return body, nil // it is the same text, which need not be kept twice
	}
	return line, nil
}

func (w *work) deriveID(a *action) (err error) {
	a.body, err = documentLine(a.body)
	if err != nil {
		return err
	}
	document := address.Fields{Object: gjson.ParseBytes(a.body)}
	rule := address.IDRule{HashFields: a.target.scope.IDHash}
	if field := rule.Lacking(document); field != "" {
		w.noteMissingField(field)
	}
	a.id, err = rule.ID(document)
	a.hasID = err == nil
	return err
}
