package protocol

// This file moves a document from its place, A, to another, B, in six steps:
//
//  1. Write the claim: the move is begun. From here on, no other call starts to change A.
//  2. Read A again. A change that was already on its way can have landed until now.
//  3. Write the copy at B.
//  4. Write the claim: the move is ready, from the version that step 2 read.
//  5. Delete A if it still has that version. This is the commit.
//  6. Write the claim: the place is B.
//
// After any other answer than success the call looks again, and settle.go goes on from what it finds.

import (
	"errors"

	"github.com/createonce/createonce/internal/fault"
)

// ownMove is a move that this call has begun, and whose fate it does not know yet.
type ownMove struct {
	lastFrom *Origin  // the claim's last move before this one
	original Sighting // as step 2 read it
	copy     Sighting // as step 3 wrote it; its Presence says what was there before
	readied  bool     // step 4 was sent, so any caller may commit it
	// refused means that step 3 got a 409 or a 429. That can answer a gateway's second try, while its first is still on the way.
	refused bool
}

// isExternal reports whether writers choose the document's versions, so that a move must keep them.
// Nothing is known of a document that this build did not store, and keeping its version is the safe guess.
func (c *Call) isExternal() bool {
	claim := &c.claim
	return c.versioned() || claim.Highest.IsSet() || claim.Move != nil && claim.Move.Highest.IsSet() ||
		claim.Owner == "" && c.doc.Version.Number > 1
}

// versionOfCopy returns the external version for step 3, if the document has one. It passes an equal
// version, which may be that of the same copy from an earlier try.
func (c *Call) versionOfCopy() External {
	switch {
	case !c.isExternal():
		return External{}
	case c.versioned():
		return External{c.Version, GreaterOrEqual}
	case c.copiesSource():
		return External{c.doc.Version.Number, GreaterOrEqual}
	default:
		return External{c.doc.Version.Number + 1, GreaterOrEqual}
	}
}

// beginMove is step 1. It can take over an earlier move to the same place.
func (c *Call) beginMove(to Place) *Action {
	move := &Move{Stage: Begun, To: to, From: Origin{Mover: c.nonce}}
	move.At, move.Highest = whenSent, c.versionOfCopy()
	if c.claim.Move != nil && !c.allCopiesLanded() {
		move.Marked = whenSent
	}
	claim := c.claim
	claim.Place, claim.Vacant, claim.Move = c.doc.Place, false, move
	return c.askPermit(BeginningMove, MendClaim, &claim)
}

func (c *Call) moveBegun(a *Answer) *Action {
	if !c.permitted(a) {
		return c.retry(a, (*Call).look)
	}
	if c.ownMove == nil {
		c.ownMove = &ownMove{lastFrom: c.claim.From}
	}
	// This is step 2. Had only the earlier read been used, a caller could have changed the document
	// and another deleted it, both before step 1. "A is absent" would then commit an old copy.
	action := c.enter(ReadingSource, ReadPlace)
	action.Place = c.claim.Place
	if c.copiesSource() {
		action.Detail = WithSource
	}
	return action
}

var errChangedUnderMove = errors.New("the document changed as its move began")

func (c *Call) sourceRead(a *Answer) *Action {
	switch {
	case a.Class != fault.OK:
		return c.retry(a, (*Call).look)
	case !a.Doc.exists():
		c.permit.status = permitUsed // to abandon the move also marks the claim vacant, as its deleter no longer can
		return c.look()
	case !a.Doc.is(&c.doc):
		return c.backOff(errChangedUnderMove, (*Call).look)
	case c.copiesSource() && a.Doc.Source == "":
		return c.fail(Stop, errNoSource(a.Doc.Index))
	}
	c.doc.Source = a.Doc.Source
	return c.copy()
}

// copy is step 3. It must leave before another call may take the mover for dead.
func (c *Call) copy() *Action {
	move := c.claim.Move
	action := c.writeDoc(Copying, CreateDoc, move.To)
	action.CopiesSource = c.copiesSource()
	switch {
	case move.Highest.IsSet():
		action.Op, action.External = IndexVersioned, move.Highest
	case c.atTarget.exists():
		action.Op, action.If = ReplaceDoc, c.atTarget.Version
	}
	return c.expires(action, c.rules.Grace/2)
}

func (c *Call) copied(a *Answer) *Action {
	c.usePermit(a)
	switch a.Class {
	case fault.OK:
	case fault.Rejected:
		c.noteRefusedMove()
		return c.rejected(a)
	case fault.NoIndex:
		return c.backOff(a.Err, (*Call).startAgain)
	default:
		c.ownMove.refused = c.ownMove.refused || a.Class == fault.Throttled || a.Class == fault.Conflict
		return c.retry(a, (*Call).look)
	}
	original := c.doc
	original.Source = ""
	c.ownMove = &ownMove{lastFrom: c.claim.From, original: original, copy: a.Doc, readied: true}
	move := *c.claim.Move
	move.From.Place, move.From.Version = c.doc.Place, Version{SeqNo: c.doc.Version.SeqNo, PrimaryTerm: c.doc.Version.PrimaryTerm}
	return c.ready(move)
}

// ready is step 4. Without it, a caller who finds A absent could not tell a commit from a user's
// delete of a document whose copy is incomplete or out of date.
//
// A call that finishes another's move makes this write again, since a read is no permit: a failover
// could take the claim back to "begun", and B would be thrown away while A is being deleted.
func (c *Call) ready(move Move) *Action {
	move.Stage, move.At = Ready, whenSent
	claim := c.claim
	claim.Move = &move
	return c.askPermit(Readying, MendClaim, &claim)
}

// readied sends step 5. Its condition spares a change that landed after step 2.
func (c *Call) readied(a *Answer) *Action {
	permitted := c.permitted(a)
	// It is not undone, since another caller may have read it, found A absent, and taken the copy for the document.
	c.permit.status = permitUsed
	if !permitted {
		return c.retry(a, (*Call).look)
	}
	return c.expires(c.deleteDoc(Committing, &c.atClaim), c.rules.Horizon)
}

func (c *Call) committed(a *Answer) *Action {
	c.permit.answer = a.Class
	switch a.Class {
	case fault.OK:
		if c.isOwnMove() && c.Kind != Upsert {
			// The move stands whatever becomes of step 6, which the next caller can take.
			c.noteMoved(c.claim.Place, &c.ownMove.copy)
			c.beginEnding()
		}
		return c.endMove()
	case fault.Blocked:
		c.refusedBy, c.refusal = c.claim.Index, a.Err
		return c.look()
	case fault.Refused:
		c.permit.answer = fault.Blocked
		if c.permit.before.Move.Stage == Ready {
			c.permit.status = permitUnused // a role that may delete will finish it
		}
		return c.fail(Stop, a.Err)
	case fault.NoIndex:
		return c.look()
	default:
		return c.retry(a, (*Call).look)
	}
}

// endMove is step 6.
func (c *Call) endMove() *Action {
	move := c.claim.Move
	claim := c.claim.PointedAt(move.To)
	claim.Writes, claim.From, claim.Move = move.Writes, &move.From, nil
	return c.writeClaim(EndingMove, MendClaim, &claim)
}

func (c *Call) moveEnded(a *Answer) *Action {
	switch {
	case a.Class == fault.OK && c.isOwnMove():
		return c.relocated(c.claim.Place, &c.ownMove.copy)
	case a.Class == fault.OK:
		c.events |= FinishedMove
	}
	return c.lookAfter(a)
}

// isOwnMove reports whether the claim's move is this call's.
func (c *Call) isOwnMove() bool {
	return c.claim.Move != nil && c.claim.Move.From.Mover == c.nonce && c.ownMove != nil
}

var errMoveOvertaken = errors.New("other calls have moved the document since this one's move was ready")

// concludeOwnMove learns from the claim what became of the call's move, once that is no longer in it.
func (c *Call) concludeOwnMove() *Action {
	own := c.ownMove
	if own == nil || c.isOwnMove() {
		return nil
	}
	c.ownMove = nil
	from := c.claim.From
	switch {
	case c.result.Outcome != Failed:
		return c.done()
	case from != nil && from.Mover == c.nonce && from.is(&own.original):
		return c.relocated(from.Place, &own.copy)
	case own.copy.Presence == Absent && c.atClaim.is(&own.copy):
		// The copy landed so late that another call has moved the document here, and a third has deleted it.
		c.atTarget = c.atClaim
		return c.abandon(c.claim.Move)
	case !own.readied, same(from, own.lastFrom), from.is(&own.original):
		return nil // it was abandoned, or taken over
	case c.Kind == Replace && !c.versioned():
		return c.fail(Unknown, errMoveOvertaken)
	default:
		c.result.Unanswered = true // a version or a source does no harm if it is moved again
		return nil
	}
}
