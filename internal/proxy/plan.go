package proxy

import (
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/createonce/createonce/internal/address"
	"github.com/createonce/createonce/internal/es"
)

// mayConcernGuard reports whether an action has an ID, or would get one.
func (x *exchange) mayConcernGuard(a *action) bool {
	return a.hasID || x.derivesIDs && a.offersDocument()
}

// findTargets gives a target to each action that needs one.
//
// Only "covered" is taken from memory: a name can become an alias of a covered index at any moment.
// Nor does a remembered answer refuse an action that requires an alias or a stream.
func (x *exchange) findTargets(actions []action, needs func(*action) bool) error {
	wanted := map[string]*target{}
	needsAlias := x.route.params.Has("require_alias")
	needsStream := x.route.params.Has("require_data_stream")
	for i := range actions {
		a := &actions[i]
		if needs(a) {
			wanted[a.index] = nil
			needsAlias = needsAlias || a.requireAlias
			needsStream = needsStream || a.requireStream
		}
	}
	trust := func(t *target) bool {
		return t.covered && (t.IsAlias || !needsAlias) && (t.Stream != "" || !needsStream)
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
		if t == nil || t.covered || !t.Missing || t.Err != nil || a.verb == verbDelete || seen[a.index] || x.caller.denied != nil {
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
	return a.target == nil || a.target.Err == nil && (!a.target.covered || !a.hasID && len(a.target.scope.IDHash) == 0)
}

// plan sorts actions by what they need. One that cannot be honoured gets its answer here.
func (x *exchange) plan(actions []action, o options) (*work, error) {
	w := &work{exchange: x, options: o, actions: actions, guarded: make([]*action, 0, len(actions))}
	if x.config.ResolvePipelines {
		if err := w.resolvePipelines(); err != nil {
			return nil, err
		}
	}
	for i := range actions {
		a := &actions[i]
		if !a.answered() && a.passes() {
			w.untouched = append(w.untouched, a)
			continue
		}
		w.guarded = append(w.guarded, a)
		if a.answered() {
			continue
		}
		if err := w.prepare(a); err != nil {
			w.failAction(a, err)
		}
	}
	return w, nil
}

func (w *work) prepare(a *action) error {
	a.verb = a.operation()
	badVersion := checkVersion(a)
	switch {
	case a.target.Err != nil:
		return a.target.Err
	case a.unsupported != "":
		return unsupported(a.unsupported)
	case badVersion != nil:
		return badVersion
	case a.verb == verbCreate && a.conditional():
		return failedValidation("create operations do not support compare and set. use index instead")
	case a.ifSeqNo == nil && a.conditional():
		return failedValidation(fmt.Sprintf("ifSeqNo is unassigned, but primary term is [%d]", *a.ifPrimaryTerm))
	case a.ifPrimaryTerm == nil && a.conditional():
		return failedValidation("ifSeqNo is set, but primary term is [0]")
	case a.requireAlias && !a.target.IsAlias && a.verb != verbDelete:
		return noSuchIndex(a.index, "require_alias", "an alias")
	case a.requireStream && a.target.Stream == "" && !a.target.Missing && a.verb != verbDelete:
		return noSuchIndex(a.index, "require_data_stream", "a data stream")
	case !a.hasID:
		return w.deriveID(a)
	}
	if err := checkID(a); err != nil {
		return err
	}
	if a.verb == verbUpdate {
		return prepareUpdate(a)
	}
	return nil
}

func noSuchIndex(name, flag, what string) *failure {
	reason := fmt.Sprintf("no such index [%s] and [%s] request flag is [true] and [%[1]s] is not %[3]s", name, flag, what)
	return newFailure(http.StatusNotFound, "index_not_found_exception", reason)
}

func checkID(a *action) error {
	switch {
	case a.id == "" && (a.verb == verbUpdate || a.verb == verbDelete):
		return failedValidation("id is missing")
	case a.id == "":
		return invalid("if _id is specified it must not be empty")
	case len(a.id) > es.MaxIDBytes:
		return failedValidation(fmt.Sprintf("id [%s] is too long, must be no longer than %d bytes but was: %d", a.id, es.MaxIDBytes, len(a.id)))
	default:
		return es.CheckID(a.id)
	}
}

// documentLine is es.DocumentLine with the engine's error type.
func documentLine(body []byte) ([]byte, error) {
	line, err := es.DocumentLine(body)
	if err != nil {
		return nil, newFailure(http.StatusBadRequest, "mapper_parsing_exception", "failed to parse: "+err.Error())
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
