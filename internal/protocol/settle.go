package protocol

// This file acts on a move that a call finds in the claim: its own after a setback, or another's.

import (
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// settleMove returns nil once the claim's place is the one to go by.
func (c *Call) settleMove() *Action {
	move := c.claim.Move
	onlyReads := c.Kind == Locate || c.onlyLocates() && !c.atClaim.Uncovered
	switch {
	case move == nil:
		return nil
	case c.ending && !c.isOwnMove():
		return c.done()
	case onlyReads && c.atClaim.exists():
		return nil // the original counts for as long as it is there
	case c.atClaim.exists() && c.atClaim.Place == move.To:
		return c.endMove() // both routings lead to one shard after all, so the copy has replaced the original
	case !c.answered.has(ReadingCopy):
		return c.readCopy()
	case c.Kind == Locate:
		return c.locateDuringMove()
	case (!c.atClaim.exists() || !c.atTarget.exists()) && !c.answered.has(CheckingRoleToSettle) && !c.isOwnMove():
		return c.checkRole(CheckingRoleToSettle, &c.atClaim, &c.atTarget)
	case move.Stage == Ready && !c.atClaim.exists():
		return c.endMove()
	case move.Stage == Ready && move.From.is(&c.atClaim) && c.atTarget.exists():
		return c.finishMove()
	}
	if left := c.moversTimeLeft(); left > 0 {
		return c.waitFor(left, "moving", move.To)
	}
	if c.takesMoveOver() {
		return nil
	}
	return c.clearMove()
}

func (c *Call) readCopy() *Action {
	action := c.enter(ReadingCopy, ReadPlace)
	action.Place, action.Detail = c.claim.Move.To, c.detail(true)
	return action
}

func (c *Call) copyRead(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	c.atTarget = a.Doc
	if a.Doc.exists() && a.Doc.Routing != c.claim.Move.To.Routing && !c.isReroutedCopy(&a.Doc) {
		c.atTarget.Presence = Absent // it is another routing's document, and no copy
	}
	return c.decide()
}

// isReroutedCopy reports whether a document in the copy's shard is the copy, though its routing differs.
// An index that is deleted and made again repeats its sequence numbers, so a late change that was meant
// for the old index can land on the copy, and give it the change's own routing.
//
// A copy may be thrown away, so in doubt the answer is no.
func (c *Call) isReroutedCopy(doc *Sighting) bool {
	switch {
	case doc.Version.Number == 1:
		return false // nothing has changed it since it was created
	case doc.Index == c.claim.Index, doc.Index == c.atClaim.Index:
		return false // it may be the original
	case !c.atClaim.exists() && c.claim.Move.Stage != Ready:
		return false // it is the ID's only document, which a reindex may have put there
	default:
		return true
	}
}

// locateDuringMove is for a call that may not write, and has found A absent.
func (c *Call) locateDuringMove() *Action {
	move := c.claim.Move
	switch {
	case move.Stage == Ready:
		c.doc = c.atTarget
		if c.doc.exists() && c.reaches(c.doc.Place) {
			return c.answer(Located)
		}
		return c.notFound()
	case move.Stage == Begun, c.atTarget.exists():
		// The mover may yet make its copy count, so "not found" could be followed by the old document.
		return c.waitFor(c.rules.Grace, "moving", move.To)
	default:
		return nil
	}
}

// finishMove takes a ready move on from step 4, unless A has just refused the delete.
func (c *Call) finishMove() *Action {
	if !c.permitMet(fault.Blocked) {
		return c.ready(*c.claim.Move)
	}
	// If another call's delete of A were still on its way, throwing B away could lose both.
	earlier := c.permit.before.Move
	if earlier.Stage != Ready || c.expired(&earlier.Writes) {
		return c.clearMove()
	}
	c.permit.status = permitUnused // so that the move grows old
	return c.pending(fmt.Sprintf("its move is half done, index %q refuses the delete that would finish it", c.claim.Index), earlier.At)
}

// moversTimeLeft returns how much longer the mover is to be waited for.
func (c *Call) moversTimeLeft() time.Duration {
	move := c.claim.Move
	switch {
	case move.Stage == WasAbandoned, move.Stage == Begun && c.isOwnMove():
		return 0
	case c.permitMet(fault.Conflict) && c.permit.before.Move != nil && c.permit.before.Move.Stage == Begun:
		return 0 // A has changed, and the only delete that was sent for it has failed
	default:
		return c.rules.Grace - max(c.readAt.Wall.Sub(move.At), c.readAt.Mono-c.watchedSince)
	}
}

// takesMoveOver reports whether this call goes on to make a move to the same place, over the copy that is there.
// Deleting that copy first would leave a tombstone, which refuses the same external version for a minute.
func (c *Call) takesMoveOver() bool {
	if c.ending || !c.atClaim.exists() || c.refusedBy == c.claim.Index || !c.relocates() || c.destination() != c.claim.Move.To {
		return false
	}
	if c.isOutdated() {
		return false
	}
	version := c.versionOfCopy()
	if c.atTarget.exists() {
		return !version.IsSet() || version.beats(c.atTarget.Version.Number)
	}
	// A tombstone has refused the copy. Others must be able to change the document while this call waits.
	return !c.permitMet(fault.Conflict)
}

// allCopiesLanded reports whether no write of the move's copy can still land.
func (c *Call) allCopiesLanded() bool {
	writes := &c.claim.Move.Writes
	return c.allLanded(writes, &c.atTarget) || c.isOwnMove() && !c.mayLand && !c.marked(writes)
}

// clearMove gives a move up. It stays in the claim until its copy is deleted, and no other can land.
func (c *Call) clearMove() *Action {
	move := *c.claim.Move
	landed := c.allLanded(&move.Writes, &c.atTarget) || c.allCopiesLanded() && !c.ownMove.refused
	switch {
	case landed && !c.atTarget.exists():
		if move.Stage != WasAbandoned {
			c.events |= AbandonedMove
		}
		return c.writeClaim(ClearingMove, MendClaim, c.claimWith(nil))
	case landed:
		move.Writes = Writes{} // once the copy is deleted, nothing else would show that it had landed
	case move.Stage == WasAbandoned && !c.atTarget.exists():
		return nil
	}
	move.Stage = WasAbandoned
	return c.abandon(&move)
}

// abandon writes the claim before the copy is deleted. The write fails if the move has become ready
// meanwhile, and once it is stored, the mover's own next write fails.
func (c *Call) abandon(move *Move) *Action {
	return c.writeClaim(Abandoning, MendClaim, c.claimWith(move))
}

// claimWith returns the claim with what is left of a move that is given up.
func (c *Call) claimWith(move *Move) *Claim {
	claim := c.claim.Rewritten()
	if claim.Move != nil && claim.Move.Stage == Begun && c.atClaim.Presence == Absent {
		// A user's delete has crossed the move, which began only once no create could land at A.
		claim.Vacant = true
	}
	claim.Move = move
	return &claim
}

func (c *Call) abandoned(a *Answer) *Action {
	if a.Class == fault.OK && (c.claim.Move == nil || c.claim.Move.Stage != WasAbandoned) {
		c.events |= AbandonedMove
	}
	if a.Class != fault.OK || !c.atTarget.exists() {
		return c.lookAfter(a)
	}
	return c.deleteDoc(DiscardingCopy, &c.atTarget)
}

func (c *Call) copyDiscarded(a *Answer) *Action {
	switch a.Class {
	case fault.NoIndex:
		return c.look()
	case fault.Blocked, fault.Refused:
		return c.fail(Stop, fmt.Errorf("an abandoned move has left a copy in %s, which cannot be deleted: %w", c.atTarget.Quoted(), a.Err))
	default:
		return c.lookAfter(a)
	}
}
