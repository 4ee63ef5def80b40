package proxy

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/createonce/createonce/guard"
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

// run answers every action.
func (w *work) run() (err error) {
	if w.options.defaults.unsupported != "" {
		return unsupported(w.options.defaults.unsupported)
	}
	w.style = style{traces: w.tracesErrors(), forcedRefresh: w.options.refresh == guard.RefreshNow}
	w.style.types, err = w.speaksTypes()
	if err != nil {
		return err
	}
	// Each step retries for RetryFor. This bounds their sum.
	ctx, cancel := context.WithTimeout(w.r.Context(), 3*w.config.Guard.RetryFor)
	defer cancel()

	var passing sync.WaitGroup
	if len(w.untouched) > 0 {
		passing.Go(func() { w.passOn(ctx) })
	}
	w.makeStreams(ctx)
	w.pipePartialDocuments(ctx)
	w.keepOrder()
	w.guardAll(ctx, slices.DeleteFunc(w.guarded, (*action).answered))
	passing.Wait()
	w.report()
	return nil
}

var (
	errOutOfTurn = busy("an earlier action on this ID must be sent again first")
	errNotMoved  = refuse(http.StatusBadRequest, "an earlier action has failed to store this ID in another index, so this delete was not carried out")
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
