package protocol

// This file decides whether a document may be taken to the place that a write asks for.

import (
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/cluster/series"
	"github.com/createonce/createonce/internal/fault"
)

// destination returns where the request wants the document.
func (c *Call) destination() Place {
	to := c.doc.Place
	switch {
	case c.Kind == Relocate, !c.target.Includes(to):
		return c.asked
	case c.asked.Routing != "":
		to.Routing = c.asked.Routing
	}
	return to
}

// relocates reports whether the request wants the document in another place than it has.
func (c *Call) relocates() bool {
	takesDocument := c.Kind == Relocate || c.Offers() && c.Kind != Create && !c.isImmutable()
	return takesDocument && !c.destination().Same(c.doc.Place)
}

// copiesSource reports whether the stored document is what moves. A replace brings its own.
func (c *Call) copiesSource() bool { return c.Kind != Replace }

// relocate takes the document to its destination, if it may and once it can.
func (c *Call) relocate() *Action {
	to := c.destination()
	if next := c.checkPolicy(to); next != nil {
		return next
	}
	switch {
	case c.isOutdated():
		return c.answerStale() // only now, as a rebuild that ignores a 409 would end with nothing
	case c.isHeldBack():
		return c.failHeldBack()
	case c.copiesSource() && !c.answered.has(CheckingRole):
		return c.checkRole(CheckingRole, &c.doc)
	case c.sameShard && to.Index == c.doc.Index:
		return c.changeRouting(to)
	case c.standing == stray:
		return c.fail(Stop, fmt.Errorf("%w: its copy in %s is not the one that its claim names; run repair", ErrMoveRefused, c.doc.Quoted()))
	case c.target.OldFormat:
		return c.fail(Stop, fmt.Errorf("%w from %s to %s while the registry has format 1; replace every writer with this build, and run init --upgrade",
			ErrMoveRefused, c.doc.Quoted(), to.Quoted()))
	case c.readAt.Wall.Before(c.target.MovesFrom):
		return c.fail(Pending, fmt.Errorf("the registry has just been upgraded, and moves begin at %s", c.target.MovesFrom.UTC().Format(time.RFC3339)))
	case c.target.Missing:
		return c.refreshName(MakingIndex)
	case c.copiesSource() && to.Index != c.doc.Index && !c.answered.has(DescribingDestination):
		return c.describe(DescribingDestination, Place{Index: to.Index}, WithSource)
	}
	if next := c.waitForLateWrites(to); next != nil {
		return next
	}
	return c.beginMove(to)
}

// checkPolicy returns nil if the document may leave its place.
func (c *Call) checkPolicy(to Place) *Action {
	isOrder := c.Kind == Relocate
	detail := Existence
	if isOrder {
		detail = WithSource
	} else if c.target.Moves == MoveWithinSeries {
		detail = WithRouting
	}
	switch {
	case to.Index == c.asked.Index && to.Index != c.doc.Index && c.target.Unwritable != nil:
		return c.failUnwritable()
	case to.Stream != "":
		return c.refuseMove("nothing moves into a data stream")
	case c.target.Moves == MoveNever && !isOrder:
		return c.refuseMove("the registry is set to --moves never")
	case c.refusedBy == c.doc.Index:
		return c.cannotChange()
	case !c.answered.has(Describing):
		return c.describe(Describing, Place{Index: c.doc.Index}, detail)
	case c.facts.Blocked:
		c.refusedBy, c.refusal = c.doc.Index, fmt.Errorf("%w out of it", ErrMoveRefused)
		return c.cannotChange()
	case c.facts.PartialSource:
		return c.fail(Stop, fmt.Errorf("%w: index %q leaves fields out of _source, and a move would lose them", ErrMoveRefused, c.doc.Index))
	case detail == WithRouting:
		if doubt := c.reasonToAsk(to); doubt != "" {
			return c.fail(Stop, errUndecided(c.doc.Place, to, doubt, c.target.ScopeName))
		}
	}
	return nil
}

// reasonToAsk says why the write may be a rebuild or another tenant's, whose move would destroy data.
func (c *Call) reasonToAsk(to Place) string {
	leavesIndex := to.Index != c.doc.Index
	switch {
	case leavesIndex && !series.Same(c.doc.Index, to.Index):
		return "the two are not of one series"
	case c.aliasExcludes(c.doc.Place):
		return fmt.Sprintf("alias %q fixes the routing", c.Name)
	case c.facts.AliasesErr != nil:
		return "its aliases cannot be read: " + c.facts.AliasesErr.Error()
	}
	for _, alias := range c.facts.Aliases {
		isFormerName := series.FirstName(alias.Name) == series.FirstName(c.doc.Index)
		switch {
		case alias.Routing != "" && alias.Routing == c.doc.Routing && to.Routing != c.doc.Routing:
			return fmt.Sprintf("alias %q fixes its routing", alias.Name)
		case leavesIndex && alias.Sole && alias.Name != c.Name && !isFormerName:
			return fmt.Sprintf("that would take it out of alias %q, which has no other index", alias.Name)
		}
	}
	return ""
}

func errUndecided(from, to Place, doubt, scope string) error {
	return fmt.Errorf("%w from %s to %s until a person decides, because %s. To allow such moves, run init --moves always --scope %[5]s. "+
		"To reject such writes, run init --moves never --scope %[5]s. To rebuild or to write twice, cover only the alias that readers use. "+
		"If these are two datasets or tenants, give them their own IDs, with a scope each or --each-series",
		ErrMoveRefused, from.Quoted(), to.Quoted(), doubt, scope)
}

// errCopyRefused only quotes the cause, which would otherwise pass for a rejection of the request.
func errCopyRefused(to Place, cause error) error {
	return fmt.Errorf("%w to %s, which refuses the stored document; update it where it is first, or index it whole: %s",
		ErrMoveRefused, to.Quoted(), cause.Error())
}

// destinationDescribed comes before a move of the stored source, which is lost if the new index does not keep it.
func (c *Call) destinationDescribed(a *Answer) *Action {
	switch {
	case a.Class == fault.Refused:
		return c.fail(Stop, fmt.Errorf("%w to %s without seeing that it keeps a _source: %w", ErrMoveRefused, c.action.Place.Quoted(), a.Err))
	case a.Class != fault.OK:
		return c.retry(a, (*Call).look)
	case a.Facts.NoSource:
		return c.fail(Stop, errLosesSource(c.action.Place, "keeps no _source"))
	case a.Facts.PartialSource && c.Kind == Relocate: // an upsert loses only what any update in that index loses
		return c.fail(Stop, errLosesSource(c.action.Place, "leaves fields out of _source"))
	}
	return c.decide()
}

func errLosesSource(to Place, flaw string) error {
	return fmt.Errorf("%w to %s, which %s; if that loss is meant, index the document there whole", ErrMoveRefused, to.Quoted(), flaw)
}

// refuseMove answers a write whose document is to stay out of its reach. A replay has nothing to lose.
func (c *Call) refuseMove(why string) *Action {
	switch {
	case c.Kind == Replace && c.repeats():
		return c.keepFirstWrite()
	case c.Kind == Replace && !c.compares:
		return c.compare()
	case !c.answered.has(Confirming):
		return c.confirm()
	}
	c.noteRefusedMove()
	// It does not say where the document is, which may be with another tenant.
	return c.fail(Rejected, fmt.Errorf("%w: the ID is stored under another index or routing, and %s", ErrMoveRefused, why))
}

// waitForLateWrites returns nil once no write can make a document at the place that the move empties.
func (c *Call) waitForLateWrites(to Place) *Action {
	claim := &c.claim
	if move := claim.Move; move != nil && move.To != to {
		// The claim has room for one move, and must keep track of that one's copy.
		return c.pending("a move of it to "+move.To.Quoted()+" was abandoned", move.At)
	}
	// A versioned delete that is on its way names no version of the document, so it could not tell that it had committed a move.
	deleting := claim.Tombstone != nil && claim.Tombstone.Version > c.doc.Version.Number && !c.expired(&claim.Writes)
	left := c.rules.Grace - c.readAt.Wall.Sub(claim.At)
	switch {
	case c.mayLeavePlace() && !deleting:
		return nil
	case c.marked(&claim.Writes):
		return c.pending("it is stored in "+claim.Quoted(), claim.Marked)
	case left > 0:
		return c.waitFor(left, "writing", claim.Place)
	default:
		return c.pending("it is stored in "+claim.Quoted(), claim.At)
	}
}

// changeRouting gives the document a routing that leads to its own shard. That is one write, and no move.
func (c *Call) changeRouting(to Place) *Action {
	switch {
	case c.copiesSource() && !c.compares:
		return c.compare() // to have the source
	case c.copiesSource() && c.doc.Source == "":
		return c.fail(Stop, errNoSource(c.doc.Index))
	case c.versioned(), c.copiesSource() && c.isExternal():
		return c.changeVersioned(to)
	default:
		return c.changeAt(to)
	}
}

// reroute gives the claim the document's new routing. If that fails, the old one still leads to the document.
func (c *Call) reroute(stored *Sighting) *Action {
	c.result.From, c.doc = c.doc.Place, *stored
	c.doubt = nil
	if c.standing == stray {
		return c.rerouted()
	}
	claim := c.claim.PointedAt(stored.Place)
	action := c.writeClaim(Rerouting, MendClaim, &claim)
	action.Tidy = true
	return action
}

func (c *Call) rerouted() *Action { return c.relocated(c.result.From, &c.doc) }

// relocated follows a move that is committed. An upsert has its update still to make.
func (c *Call) relocated(from Place, doc *Sighting) *Action {
	c.ownMove = nil
	c.noteMoved(from, doc)
	if c.Kind == Upsert && !c.ending {
		return c.look()
	}
	return c.done()
}

func (c *Call) noteMoved(from Place, doc *Sighting) {
	c.result.From = from
	switch c.Kind {
	case Replace:
		c.setOutcome(Replaced, doc)
	case Relocate:
		c.setOutcome(Moved, doc)
	}
}
