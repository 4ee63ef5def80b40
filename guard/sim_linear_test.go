package guard_test

// This file turns what the callers of an ID were told into a history, and has that judged.

import (
	"errors"
	"slices"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/linear"
	"github.com/createonce/createonce/resolver"
)

var kinds = map[operation]linear.Kind{
	opCreate: linear.Create, opReplace: linear.Index, opPatch: linear.Update, opUpdate: linear.Update, opUpsert: linear.Upsert,
	opRemove: linear.Delete, opDelete: linear.Delete, opMove: linear.Move, opGet: linear.Get,
}

// checkLinearizable judges each history to which nothing has happened that the promise leaves out.
// It returns how many it has judged.
func (w *world) checkLinearizable() (judged int) {
	for _, h := range w.histories {
		var calls []linear.Call
		for _, c := range w.order {
			if call, counts := c.asCall(); c.id == h.id && counts {
				calls = append(calls, call)
			}
			h.unsound = h.unsound || c.id == h.id && (c.version != 0 || c.reran || c.on.blind)
		}
		if h.unsound || h.allowed > 1 {
			continue
		}
		judged++
		if !linear.Check(calls) {
			w.breaks("Linearizable", "no order of the calls explains the results for %s", h.id)
		}
	}
	return judged
}

// asCall reports whether the call can have had an effect, or was told something about the document.
func (c *caller) asCall() (_ linear.Call, counts bool) {
	kind, known := kinds[c.operation]
	call := linear.Call{
		Began: c.beganAt, Ended: c.endedAt, Kind: kind, Content: c.name, Unanswered: c.result.Unanswered || c.silenced,
		Told: linear.Document{Index: c.result.Index, Content: linear.Writers(string(c.result.Source))},
	}
	if len(c.reaches) > 0 {
		call.Reach, call.LaterReaches = c.reaches[0], c.reaches[1:]
	}
	switch outcome := c.result.Outcome; {
	case !known:
		return call, false
	case c.silenced, !c.judged, errors.Is(c.err, guard.ErrUnknown), c.err != nil && call.Unanswered:
		return call, kind != linear.Get
	case errors.Is(c.err, resolver.ErrNotFound), outcome == guard.NotFound:
		call.Outcome = linear.NotFound
	case c.err != nil && kind == linear.Upsert:
		call.Kind = linear.Move // it may have got that far
	case c.err != nil:
		return call, false
	case outcome == guard.Created:
		call.Outcome = linear.Created
	case slices.Contains([]guard.Outcome{guard.Located, guard.Unchanged}, outcome), kind == linear.Get:
		call.Outcome = linear.Found
	default:
		call.Outcome = linear.Changed
		call.Unanswered = call.Unanswered || c.operation == opDelete && c.lostReply // Guard.Delete has no result to say so
	}
	return call, true
}
