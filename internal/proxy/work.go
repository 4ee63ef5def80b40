package proxy

// Some shippers read only a bulk's status, so a bulk with an action that must be sent again has to fail as a whole.
// That is safe only while no action has landed that a second try would repeat, so those go last.

import (
	"context"
	"net/http"
	"slices"
)

// work is a request's actions, sorted by what they need.
type work struct {
	*exchange
	options       options
	style         style
	actions       []action
	untouched     []*action // outside the registry, or with no ID
	guarded       []*action // the others, in order
	missingFields map[string]int
}

func (w *work) failAction(a *action, err error) { a.answer = failed(a, w.failureOf(err)) }

// failAll fails the actions that have no answer yet.
func (w *work) failAll(actions []*action, err error) {
	f := w.failureOf(err)
	for _, a := range actions {
		if !a.answered() {
			a.answer = failed(a, f)
		}
	}
}

var errHeldBack = newFailure(http.StatusTooManyRequests, "es_rejected_execution_exception", "createonce: not sent, because this bulk must be sent again")

// run answers every action. It returns the engine's reply if that refuses the request as a whole.
func (w *work) run(ctx context.Context) (refusal *response) {
	w.makeStreams(ctx)
	w.keepOrder()
	first, last := w.splitGuarded()
	w.guardAll(ctx, first)
	if w.wholeFailure() == nil {
		w.guardAll(ctx, last)
	}
	if w.wholeFailure() == nil && len(w.untouched) > 0 {
		refusal = w.passOn(ctx)
	}
	w.failAll(last, errHeldBack)
	w.failAll(w.untouched, errHeldBack)
	if w.hasLandedOnce() {
		return nil
	}
	return refusal
}

// isRepeatable reports whether the action does no harm if it comes twice.
func (a *action) isRepeatable() bool { return a.hasID && a.verb != verbUpdate && !a.conditional() }

// splitGuarded keeps all actions on one ID together, since the guard must see their order.
func (w *work) splitGuarded() (first, last []*action) {
	goesLast := map[string]bool{}
	for _, a := range w.guarded {
		if !a.answered() && !a.isRepeatable() {
			goesLast[a.id] = true
		}
	}
	first = make([]*action, 0, len(w.guarded))
	for _, a := range w.guarded {
		switch {
		case a.answered():
		case goesLast[a.id]:
			last = append(last, a)
		default:
			first = append(first, a)
		}
	}
	return first, last
}

// hasLandedOnce reports whether an action that must not come twice may have been applied.
func (w *work) hasLandedOnce() bool {
	for i := range w.actions {
		if a := &w.actions[i]; !a.isRepeatable() && a.answer.mayHaveChanged() {
			return true
		}
	}
	return false
}

var urgency = map[int]int{http.StatusServiceUnavailable: 1, http.StatusUnauthorized: 2}

// wholeFailure returns why the client should send the whole bulk again, if it should and safely can.
func (w *work) wholeFailure() (whole *failure) {
	for i := range w.actions {
		got := &w.actions[i].answer
		if got.unsettled() && (whole == nil || whole == errHeldBack || urgency[got.status] > urgency[whole.status]) {
			whole = got.failure
		}
	}
	if whole != nil && w.hasLandedOnce() {
		return nil
	}
	return whole
}

var (
	errOutOfTurn = busy("an earlier action on this ID must be sent again first")
	errNotMoved  = refuse(reasonMove, http.StatusBadRequest, "an earlier action has failed to store this ID in another index, so this delete was not carried out")
)

// keepOrder does for an action that has failed on its way to the guard what the guard does for its own failures.
// No later action on its ID may overtake it, or delete the document that it was to move.
func (w *work) keepOrder() {
	toResend, notStoredIn := map[string]bool{}, map[string]*target{}
	for _, a := range w.guarded {
		switch refused := notStoredIn[a.id]; {
		case a.answer.unsettled() && a.hasID:
			toResend[a.id] = true
		case toResend[a.id]:
			w.failAction(a, errOutOfTurn)
		case a.answer.outcome == rejected && a.verb != verbDelete:
			notStoredIn[a.id] = a.target
		case refused != nil && a.verb == verbDelete && !a.answered() && !slices.Contains(a.target.reach, refused.Index):
			w.failAction(a, errNotMoved)
		}
	}
}
