package protocol

// This file changes a document where it is.

import (
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/fault"
)

// change sends a replace, an update or a delete to a document that the request reaches.
func (c *Call) change() *Action {
	switch {
	case c.conditional() && !c.If.is(c.doc.Version):
		return c.answer(Conflict)
	case c.versioned() && !c.beats(c.doc.Version.Number):
		return c.answerStale()
	case c.refusedBy == c.doc.Index:
		return c.cannotChange()
	case c.isHeldBack():
		return c.failHeldBack()
	case c.doc.Uncovered && !c.answered.has(CheckingRole):
		return c.checkRoleSeesAbsence() // of a covered copy
	case c.versioned() && c.standing != stray, c.versioned() && c.Kind == Replace:
		return c.changeVersioned(c.doc.Place)
	case c.Kind == Update && c.doubt == nil && !c.answered.has(AskingCaller):
		return c.askCaller()
	default:
		return c.changeAt(c.doc.Place)
	}
}

func (c *Call) askCaller() *Action {
	if next := c.requireWholeSource(); next != nil {
		return next
	}
	if !c.answered.has(Confirming) {
		return c.confirm()
	}
	return c.enter(AskingCaller, Change)
}

func (c *Call) callerAsked(a *Answer) *Action {
	switch {
	case a.Class != fault.OK:
		return c.failWith(a.Class, a.Err)
	case a.Noop:
		return c.succeed(Unchanged, &c.doc)
	default:
		return c.decide()
	}
}

// changeAt sends the write, on condition that the document is still as it was read. This is rule 3.
// The place differs from the document's only in a routing that leads to the same shard.
func (c *Call) changeAt(place Place) *Action {
	if !c.answered.has(Confirming) {
		return c.confirm()
	}
	action := c.writeDoc(Changing, ReplaceDoc, place)
	action.If = c.doc.Version
	switch {
	case place != c.doc.Place:
		action.CopiesSource = c.copiesSource()
	case c.Kind == Delete:
		action.Op = DeleteDoc
	case c.Kind == Patch, c.Kind == Upsert:
		action.Op = PatchDoc
	}
	return action
}

var errContended = errors.New("other writers keep changing the document")

func (c *Call) changed(a *Answer) *Action {
	c.result.Unanswered = c.result.Unanswered || a.MayLand
	if !c.action.CopiesSource {
		c.noteDoubt(a, &c.doc)
	}
	switch {
	case a.Class == fault.OK && (c.Kind == Delete || a.Deleted):
		return c.deleted(&a.Doc)
	case a.Class == fault.OK && c.action.Place != c.doc.Place:
		return c.reroute(&a.Doc)
	case a.Class == fault.OK && a.Noop && c.result.From.Index == "":
		return c.succeed(Unchanged, &a.Doc)
	case a.Class == fault.OK:
		return c.succeed(Replaced, &a.Doc)
	case a.Class == fault.Rejected:
		return c.rejected(a)
	case a.Class == fault.Conflict, a.Class == fault.NoIndex:
		return c.backOff(fmt.Errorf("%w: %w", errContended, a.Err), (*Call).look)
	case a.Class == fault.Blocked:
		// An operator blocks an index before moving its documents, so the document may be elsewhere by now.
		c.refusedBy, c.refusal = c.doc.Index, a.Err
		return c.startAgain()
	default:
		return c.retry(a, (*Call).look)
	}
}

// cannotChange answers a write for a document in a write-blocked index. A replay has nothing to change.
func (c *Call) cannotChange() *Action {
	switch {
	case c.isOutdated():
		return c.answerStale()
	case c.Kind != Replace || c.conditional():
		return c.fail(Stop, fmt.Errorf("its index %q is write-blocked: %w", c.doc.Index, c.refusal))
	case c.repeats():
		return c.keepFirstWrite()
	case !c.compares:
		return c.compare()
	default:
		return c.fail(Stop, fmt.Errorf("it is stored with other content in %q, which is write-blocked; "+
			"lift the block, or let the first write of each ID stand with init --immutable: %w", c.doc.Index, c.refusal))
	}
}

// isImmutable reports whether the request may only create.
func (c *Call) isImmutable() bool { return c.target.Immutable && c.Kind == Replace && !c.conditional() }

// keepFirstWrite answers a replace that is to leave the document as it is. Out of reach that is a
// duplicate and no plain success, since its writer may be about to drop the index that holds it.
func (c *Call) keepFirstWrite() *Action {
	if next := c.findLikeness(); next != nil {
		return next
	}
	if c.reaches(c.doc.Place) {
		return c.answer(Unchanged)
	}
	c.noteRefusedMove()
	return c.answer(Located)
}
