package protocol

// This file removes the claim of an ID that has no document.

import (
	"fmt"

	"github.com/createonce/createonce/internal/fault"
)

func (c *Call) release() *Action {
	claim := &c.claim
	switch {
	case !claim.Exists():
		return c.notFound()
	case claim.Move != nil:
		return c.pending("a move of it to "+claim.Move.To.Quoted()+" was abandoned", claim.Move.At)
	case !c.mayLeavePlace():
		return c.pending("it is claimed for "+claim.Quoted(), claim.At)
	default:
		return c.writeClaim(Releasing, DeleteClaim, claim)
	}
}

func (c *Call) released(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	c.events |= ReleasedClaim
	return c.succeed(Released, &c.doc)
}

// keepClaim is the end of a release that found a document.
func (c *Call) keepClaim() *Action {
	if c.standing == misplaced {
		return c.fail(Rejected, fmt.Errorf("%w from %q to %q; repair mends its claim", ErrMoved, c.claim.Index, c.doc.Index))
	}
	return c.fail(Rejected, fmt.Errorf("its document is stored in %q, so its claim must stay", c.doc.Index))
}
