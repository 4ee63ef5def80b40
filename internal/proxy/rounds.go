package proxy

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/fault"
)

// work is a request's actions, sorted by what they need.
type work struct {
	*exchange
	options       options
	style         style
	actions       []action
	untouched     []*action // outside the registry, or with no ID
	first         []*action // the first of each ID; the others follow by next
	missingFields map[string]int
}

func (w *work) failAction(a *action, err error) { a.answer = failed(a, w.failureOf(err)) }

// run answers every action. A round takes the next action of each ID, and costs a few requests however many there are.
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
	turn := make([]*action, 0, len(w.first))
	for _, a := range w.first {
		turn = start(turn, a)
	}
	for len(turn) > 0 {
		w.round(ctx, turn)
		turn = nextTurn(turn)
	}
	passing.Wait()
	w.confirmDiversions(ctx)
	w.report()
	return nil
}

// start adds a to a turn, with the creates that directly follow a create: the guard keeps those in order.
func start(turn []*action, a *action) []*action {
	a.started = true
	turn = append(turn, a)
	for a.verb == verbCreate && a.next != nil && a.next.verb == verbCreate {
		a = a.next
		a.started = true
		turn = append(turn, a)
	}
	return turn
}

var errOutOfTurn = busy("an earlier action on this ID must be sent again first")

// nextTurn returns the actions that have no answer yet, and the successors of those that do.
func nextTurn(turn []*action) (next []*action) {
	for _, a := range turn {
		if !a.answered() {
			next = append(next, a)
			continue
		}
		if a.next == nil {
			continue
		}
		a.next.overtook = a.overtook || a.answer.unsettled()
		switch {
		case a.next.started:
		case a.next.overtook:
			for later := a.next; later != nil; later = later.next {
				later.answer = failed(later, errOutOfTurn)
			}
		default:
			next = start(next, a.next)
		}
	}
	return next
}

// round takes each action to its document. Only the guard makes one.
func (w *work) round(ctx context.Context, turn []*action) {
	var toLocate, toForward []*action
	for _, a := range turn {
		if !a.guarded() {
			toLocate = append(toLocate, a)
		}
	}
	w.locate(ctx, toLocate)
	w.draftUpserts(ctx, toLocate)
	w.makeStreams(ctx, turn)

	toGuard := make([]*action, 0, len(turn)-len(toLocate))
	for _, a := range turn {
		switch {
		case a.answered():
		case a.guarded(), a.upsert != nil && !a.place.found:
			toGuard = append(toGuard, a)
		default:
			toForward = append(toForward, a)
		}
	}
	var forwarding sync.WaitGroup
	if len(toForward) > 0 {
		forwarding.Go(func() { w.forward(ctx, toForward) })
	}
	w.guardAll(ctx, toGuard)
	forwarding.Wait()
}

// persist repeats a step for the actions that it fails transiently, for RetryFor. The step returns an
// error or nil for each action. An action whose last step failed is answered with that error.
func (w *work) persist(ctx context.Context, actions []*action, step func([]*action) []error) {
	deadline := time.Now().Add(w.config.Guard.RetryFor)
	for waits := 0; len(actions) > 0; waits++ {
		errs := step(actions)
		isTransient := func(err error) bool { return fault.Classify(err).Transient() }
		again := slices.ContainsFunc(errs, isTransient) && time.Now().Before(deadline) &&
			fault.Sleep(ctx, fault.Backoff(waits, rand.Float64())) == nil
		var rest []*action
		for i, a := range actions {
			switch {
			case again && isTransient(errs[i]):
				rest = append(rest, a)
			case errs[i] != nil:
				w.failAction(a, errs[i])
			}
		}
		actions = rest
	}
}
