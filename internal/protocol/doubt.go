package protocol

// This file finds out what became of a change that got no answer. Applying it again to whatever is
// there now could run a script twice, or undo the write of a caller who came after it.

import (
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/fault"
)

// doubt is a change that may have been applied.
type doubt struct {
	cause      error
	sentTo     Place
	mayLand    bool // it may also be applied later
	isLastLook bool // the call's time is up, and it only finds out whether the change was applied
	basis
}

// basis is what a call knew when it sent a change.
type basis struct {
	doc      Sighting // absent for a create
	claim    Version
	lastMove *Origin // of the claim
}

func (c *Call) basisFor(doc *Sighting) basis { return basis{*doc, c.claim.Version, c.claim.From} }

// noteDoubt hears the answer to a change of base.
func (c *Call) noteDoubt(a *Answer, base *Sighting) {
	// The engine's own 429 can follow a first run that was stored. That matters only if a second would do harm.
	if !a.MayLand && (a.Class != fault.Throttled || c.Repeatable()) {
		return
	}
	mayLand := a.MayLand || c.doubt != nil && c.doubt.mayLand
	c.doubt = &doubt{cause: a.Err, sentTo: c.action.Place, mayLand: mayLand, basis: c.basisFor(base)}
	c.compares = c.compares || c.Kind == Replace
}

var errOvertaken = errors.New("the document has changed since, so a repeat could undo another write")

// concludeDoubt returns nil if the call may go on as if its change had not been sent.
func (c *Call) concludeDoubt() *Action {
	d := c.doubt
	switch {
	case d == nil:
		return nil
	case d.doc.exists() && c.claim.From.is(&d.doc):
		c.doubt = nil // a move has taken that very version away, so the change can never be applied
		return nil
	case !c.answered.has(Confirming):
		return c.confirm()
	case d.doc.exists() && c.doc.is(&d.doc), !d.doc.exists() && !c.doc.exists() && !c.claim.Vacant:
		return c.notAppliedYet()
	case c.Kind == Delete && c.doc.Presence == Absent: // an index that is gone may have been copied first
		c.deletion = &deletion{basis: d.basis, reply: Sighting{Presence: Present, Place: d.doc.Place}}
		c.doubt = nil
		return c.concludeDeletion()
	case c.Kind == Replace && c.doc.Repeats && c.doc.Same(d.sentTo):
		return c.succeed(Replaced, &c.doc)
	case (c.Kind == Delete || c.Kind == Replace && !c.conditional()) && c.isOneWriteAfter(&d.basis):
		// Either that write is another's and this call's has failed, or it is this call's and nobody has come since.
		c.doubt = nil
		return nil
	default:
		return c.fail(Unknown, fmt.Errorf("%w, and %w", d.cause, errOvertaken))
	}
}

// notAppliedYet lets the call send its change again. All copies of it name one version, so at most one is applied.
func (c *Call) notAppliedYet() *Action {
	switch {
	case c.doubt.isLastLook:
		c.doubt = nil
		return c.fail(Temporary, c.cause)
	case !c.doubt.mayLand:
		c.doubt = nil
	case c.Kind == Upsert && !c.doubt.doc.exists():
		return c.fail(Unknown, c.doubt.cause) // an upsert names no version, and would run on what its first copy made
	}
	return nil
}

func (c *Call) isOneWriteAfter(b *basis) bool {
	return c.doc.exists() && c.claim.Version == b.claim && c.doc.Version.Number == b.doc.Version.Number+1
}
