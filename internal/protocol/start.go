package protocol

// This file resolves the request's name, and chooses the first step.

import (
	"fmt"

	"github.com/createonce/createonce/internal/fault"
)

func (c *Call) resolve() *Action { return c.enter(Resolving, Resolve) }

// startAgain gives back an unused permit, and begins anew with a fresh look at the name.
func (c *Call) startAgain() *Action {
	switch {
	case c.permit.status == permitUnused:
		return c.undo()
	case c.ending && c.ownMove != nil:
		return c.look()
	case c.ending:
		return c.done()
	}
	c.lookFirst = true
	action := c.resolve()
	action.Fresh = true
	return action
}

// resolved chooses the first step. Looking first is always allowed, and is cheaper for a duplicate.
func (c *Call) resolved(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).startAgain)
	}
	if c.nonce == "" {
		c.nonce = a.Nonce
	}
	if c.mustStayInSpace(a.Target) {
		return c.fail(Temporary, errNameChanged)
	}
	c.evidence = evidence{}
	if err := c.aimAt(a.Target); err != nil {
		return c.fail(Rejected, err)
	}
	switch {
	case c.Supersedes && c.target.Immutable:
		return c.succeed(Unchanged, &Sighting{}) // the first write must win, so the driver now sends the skipped ones in order
	case c.Kind == Create && c.target.Unwritable != nil:
		return c.failUnwritable()
	case c.versioned() && c.asked.Stream != "":
		return c.fail(Rejected, errVersionedStream)
	case c.lookFirst:
		return c.look()
	}
	c.lookFirst = a.Advice.LookFirst || c.versioned() && a.Advice.Guess != ""
	if index := c.likelyIndex(a.Advice.Guess); index != "" {
		return c.guess(index)
	}
	return c.begin()
}

// mustStayInSpace reports whether the name has come to stand for another ID space, after the call has written in the first.
func (c *Call) mustStayInSpace(fresh *Target) bool {
	isOpen := c.permit.status != noPermit || c.usedOwner != "" || c.doubt != nil || c.deletion != nil || c.ownMove != nil
	return c.target != nil && c.target.Space != fresh.Space && isOpen
}

func (c *Call) aimAt(target *Target) error {
	c.target, c.asked = target, target.Place
	c.freshName = c.action.Fresh
	if target.Routing == "" {
		c.asked.Routing = c.Routing
	} else if c.Routing != "" && c.Routing != target.Routing {
		return fmt.Errorf("alias %q routes by %q, and the request by %q", c.Name, target.Routing, c.Routing)
	}
	return nil
}

func (c *Call) failUnwritable() *Action {
	return c.failWith(fault.Classify(c.target.Unwritable), c.target.Unwritable)
}

// begin claims an ID that is probably new without reading anything. The write fails if it is not new.
func (c *Call) begin() *Action {
	// A duplicate must not make a missing index, and during a backfill an ID with no claim can have a document.
	if !c.Offers() || c.lookFirst || c.target.Missing || c.target.Backfilling || c.target.Unwritable != nil || c.mayMeetUnclaimed() {
		return c.look()
	}
	return c.claimAsked()
}

// likelyIndex returns the index to read before the claim, if that is likely to save a request.
func (c *Call) likelyIndex(advised string) string {
	switch {
	case c.Name == "", c.Kind == Relocate, c.target.Missing && advised == "":
		return ""
	case c.versioned():
		return "" // its permit must rest on a read of the document that came after the read of the claim
	case c.onlyLocates(), c.target.Includes(Place{Index: advised}):
		return advised
	case !c.Offers() && len(c.target.Members) == 1:
		return c.target.Members[0]
	default:
		return ""
	}
}

func (c *Call) guess(index string) *Action {
	action := c.enter(Guessing, ReadIndex)
	action.Place = Place{Index: index, Routing: c.asked.Routing}
	action.Detail = c.detail(c.asked.Routing != "")
	if c.onlyLocates() {
		action.Detail = c.detail(!c.SkipRouting)
	}
	return action
}

// guessed hears a read of the likely index. A miss there proves nothing, so the call then starts as usual.
func (c *Call) guessed(a *Answer) *Action {
	if a.Class.Transient() && c.timeLeft() <= 0 {
		return c.fail(Temporary, a.Err)
	}
	if a.Class != fault.OK || !a.Doc.exists() || a.Doc.Uncovered {
		return c.begin()
	}
	c.doc = a.Doc
	if c.target.Includes(c.doc.Place) {
		c.doc.Stream = c.target.Stream
	}
	switch {
	case c.onlyLocates() && (!c.Compare || c.doc.Repeats):
		// Even the copy of an unfinished move shows that the ID has a document.
		return c.present()
	case c.doc.Routing != c.asked.Routing:
		return c.look()
	default:
		return c.enter(ConfirmingGuess, ReadClaim)
	}
}

// guessConfirmed saves reading the document again, if the claim names its place and no move is under way.
func (c *Call) guessConfirmed(a *Answer) *Action {
	if a.Class != fault.OK || a.Claim.Place != c.doc.Place || a.Claim.Move != nil {
		c.evidence = evidence{}
		return c.claimRead(a)
	}
	c.claim, c.readAt, c.atClaim = a.Claim, a.Sent, c.doc
	c.answered.add(Confirming)
	return c.decide()
}
