package protocol

// This file ends a delete: it marks the claim vacant, so that the ID is free at once.
//
// That write has a second purpose. Deleting a document is also what commits its move, so a delete
// that crossed a move has not deleted the ID. The write fails if a move began meanwhile.

import (
	"errors"

	"github.com/createonce/createonce/internal/fault"
)

// deletion is a delete that the engine has applied.
type deletion struct {
	basis
	reply   Sighting
	vacated bool
}

// deleted follows a delete that the engine has acknowledged.
func (c *Call) deleted(reply *Sighting) *Action {
	c.doubt = nil
	c.deletion = &deletion{basis: c.basisFor(&c.doc), reply: *reply}
	switch {
	case c.standing == stray:
		return c.look()
	case c.claim.Vacant && !c.doc.exists():
		return c.succeed(c.deletion.outcome(), reply)
	default:
		return c.vacate()
	}
}

func (d *deletion) outcome() Outcome {
	if d.reply.Presence == Absent {
		return NotFound
	}
	return Deleted
}

func (c *Call) vacate() *Action {
	claim := c.claim.Rewritten()
	claim.Vacant, claim.Fingerprint = true, 0
	// The engine now refuses the versions up to this one. A higher one could still make a document.
	fence := c.deletion.doc.Version.Number + 1
	if c.versioned() {
		fence = c.Version
	}
	if !c.claim.Vacant && claim.Highest.beats(fence) {
		claim.Marked = claim.At
	}
	action := c.writeClaim(Vacating, MendClaim, &claim)
	action.Tidy = true
	return action
}

func (c *Call) vacated(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	if c.claim.Move != nil {
		// The copy of an abandoned move may have landed meanwhile, and must not outlive the document.
		c.deletion = &deletion{basis: c.deletion.basis, reply: c.deletion.reply, vacated: true}
		return c.look()
	}
	return c.succeed(c.deletion.outcome(), &c.deletion.reply)
}

var errMovedMeanwhile = errors.New("the document was being moved while it was deleted")

// concludeDeletion learns from the claim what a delete has done. Any move has been settled by now.
func (c *Call) concludeDeletion() *Action {
	d := c.deletion
	if d == nil {
		return nil
	}
	movedSince := !same(c.claim.From, d.lastMove) || d.claim.IsSet() && !c.claim.Exists()
	switch {
	case d.vacated:
		return c.succeed(d.outcome(), &d.reply)
	case movedSince && c.result.Outcome != Failed:
		return c.done()
	case c.claim.From.is(&d.doc), movedSince && c.versioned():
		c.deletion = nil // it has committed another call's move, and the document is still to be deleted
		return nil
	case movedSince:
		return c.fail(Unknown, errMovedMeanwhile)
	}
	// If the claim has changed, a new creator's write may be on its way.
	isToVacate := c.claim.Exists() && c.claim.Version == d.claim && c.claim.Same(d.reply.Place) && !c.atClaim.exists()
	switch {
	case c.claim.Vacant && c.claim.Version != d.claim, isToVacate && c.claim.Move != nil:
		return c.vacate() // only an acknowledged write shows that no failover brings an abandoned move back
	case !isToVacate, c.claim.Vacant:
		return c.succeed(d.outcome(), &d.reply)
	}
	// No move has crossed the delete, so it stands even if the registry takes no write.
	c.setOutcome(d.outcome(), &d.reply)
	c.beginEnding()
	return c.vacate()
}
