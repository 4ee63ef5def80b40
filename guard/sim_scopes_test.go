package guard_test

// This file adds a second scope to a schedule. Its requests have the same IDs as the callers', and travel in their calls.
// If the two scopes met anywhere, one of them would be told of the other's document.

import (
	"slices"
	"strings"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/internal/testing/simnet"
)

const (
	twinScope  = "twin"
	twinPrefix = "twin-" // of its indices
)

var twinIndices = []string{twinPrefix + "a", twinPrefix + "b"}

func isOfTwin(op *simnet.Op) bool {
	return strings.HasPrefix(op.Item.Index, twinPrefix) || strings.Contains(op.Item.ID, ":"+twinScope+"|")
}

func isHeldByTwin(held memengine.Holding) bool { return strings.HasPrefix(held.Index, twinPrefix) }

// twinRequests returns a create in the second scope for each caller that has a twin.
func twinRequests(callers []*caller) (requests []guard.Request) {
	for _, c := range callers {
		if c.twinIn != "" {
			requests = append(requests, guard.Request{ID: c.id, Index: c.twinIn, Body: `{"by":"twin"}`, Refresh: c.refresh})
		}
	}
	return requests
}

// moveTwinOp gives the second scope the faults that need nothing of the checker.
func (s *search) moveTwinOp(op *simnet.Op) {
	switch {
	case !op.Landed:
		s.Land(op)
	case op.Awaited() && s.strikes(lostReply, 8):
		s.Disconnect(op)
	default:
		s.Answer(op)
	}
}

// checkTwins returns how many results it has checked. Nothing deletes a twin's document, so the end shows all.
func (w *world) checkTwins() (checked int) {
	for _, c := range w.order {
		for _, result := range c.twinResults {
			copies := slices.DeleteFunc(w.Engine.Everywhere(result.ID), func(held memengine.Holding) bool { return !isHeldByTwin(held) })
			switch {
			case len(copies) > 1:
				w.breaks("Unique", "%s has %d copies in the second scope", result.ID, len(copies))
			case result.Err == nil && (len(copies) == 0 || copies[0].Index != result.Index):
				w.breaks("TrueLocation", "the second scope is told that %s is %v in %s", result.ID, result.Outcome, result.Index)
			}
			checked++
		}
	}
	return checked
}
