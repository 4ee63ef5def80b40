package protocol

// This file is the way of a new document: resolve the name, claim the ID, and write.

import (
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

func (c *Call) resolve() *Action {
	action := c.ask(Resolve, (*Call).resolved)
	action.MakeIndex = c.mustClaim
	return action
}

// resolved chooses the first step. Looking first is always allowed, and cheaper for a duplicate.
// It also keeps a replay from making a deleted index again, which would hide that it was gone.
func (c *Call) resolved(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).resolve)
	}
	if err := c.aimAt(a.Target); err != nil {
		return c.fail(Rejected, err)
	}
	if c.nonce == "" {
		c.nonce = a.Nonce
	}
	c.lookFirst = a.Advice.LookFirst || c.target.Missing || c.target.Backfilling
	switch {
	case !c.Claims():
		return c.look()
	case c.target.Unwritable != nil:
		return c.failWith(&Answer{Class: fault.Classify(c.target.Unwritable), Err: c.target.Unwritable})
	case c.versioned() && c.asked.Stream != "":
		return c.fail(Rejected, errVersionedStream)
	case c.asked.Index == c.leftIndex:
		return c.fail(Stop, c.leftErr)
	case c.mustClaim && c.target.Backfilling && !c.vacant.Exists():
		return c.searchUnclaimed()
	case c.mustClaim:
		return c.claim()
	case c.mayGuess(a.Advice.Guess):
		return c.guess(a.Advice.Guess)
	case c.versioned() && a.Advice.Guess != "":
		return c.look() // it needs the claim, wherever the document is
	default:
		return c.begin()
	}
}

func (c *Call) aimAt(target *Target) error {
	c.target, c.asked = target, target.Place
	c.freshTarget = c.action.Fresh
	if target.Routing == "" {
		c.asked.Routing = c.Routing
	} else if c.Routing != "" && c.Routing != target.Routing {
		return fmt.Errorf("alias %q routes by %q, and the request by %q", c.Name, target.Routing, c.Routing)
	}
	return nil
}

func (c *Call) begin() *Action {
	if c.lookFirst {
		return c.look()
	}
	return c.claim()
}

func (c *Call) mayGuess(index string) bool {
	if index == "" || c.versioned() {
		return false
	}
	return !c.prefersName() || c.target.Includes(Place{Index: index})
}

// guess reads one likely place, which answers a duplicate with a single read.
func (c *Call) guess(index string) *Action {
	action := c.ask(ReadIndex, (*Call).guessed)
	action.Place = Place{Index: index, Routing: c.asked.Routing}
	action.Detail = c.detail(WithRouting)
	if c.SkipRouting && !c.prefersName() {
		action.Detail = Existence
	}
	return action
}

// guessed takes anything but the document as showing nothing.
func (c *Call) guessed(a *Answer) *Action {
	if a.Class != fault.OK || a.Doc.Presence != Present || a.Doc.Uncovered {
		return c.begin()
	}
	c.doc = a.Doc
	if c.target.Includes(c.doc.Place) {
		c.doc.Stream = c.target.Stream
	}
	return c.judge()
}

// claim is step 1: try to become the ID's holder.
func (c *Call) claim() *Action {
	c.triedClaim = true
	c.evidence = evidence{}
	claim := Claim{ID: c.ID, Place: c.asked, Owner: c.nonce, Tombstone: c.vacant.Tombstone, Version: c.vacant.Version}
	return c.writeClaim(&claim, (*Call).claimed)
}

func (c *Call) writeClaim(claim *Claim, hear func(*Call, *Answer) *Action) *Action {
	action := c.ask(WriteClaim, hear)
	action.Claim = *claim
	if c.Kind == Delete {
		c.markDeleted(&action.Claim)
	}
	return action
}

// noteClaimWrite records the call's authority. Nothing else grants one.
func (c *Call) noteClaimWrite(a *Answer) {
	mine := c.action.Claim.Owner == c.nonce
	switch {
	case a.Class == fault.OK:
		c.own = c.action.Claim
		c.own.At, c.own.Version = a.Sent.Wall, a.Claim.Version
		c.ownSent = a.Sent.Mono
		c.holder, c.inDoubt = mine, false
	case mine && a.Class != fault.NotSent && a.Class != fault.Refused:
		c.holder, c.inDoubt = false, true
	}
}

func (c *Call) claimed(a *Answer) *Action {
	c.noteClaimWrite(a)
	if a.Class != fault.NotSent {
		c.vacant = Claim{}
	}
	switch a.Class {
	case fault.OK:
		c.observe(false)
		return c.write()
	case fault.Conflict:
		c.observe(true)
		return c.look()
	case fault.NotSent:
		return c.retry(a, (*Call).resolve)
	default:
		return c.retry(a, (*Call).look)
	}
}

// write is step 2: store the document at the claim's place.
func (c *Call) write() *Action {
	op, place := CreateDoc, c.own.Place
	switch {
	case c.Kind == Delete && c.isStray:
		op, place = DeleteVersioned, c.doc.Place
	case c.Kind == Delete:
		op = DeleteVersioned
	case c.versioned():
		op = IndexVersioned
	}
	action := c.send(op, place, (*Call).written)
	action.NotAfter = min(action.NotAfter, c.ownSent+c.authority())
	return action
}

// authority is how long a write of the claim authorises a send.
func (c *Call) authority() time.Duration {
	limit := c.rules.Horizon / 2 // so that the write lands before release C
	switch {
	case c.own.Stream != "":
		return min(limit, c.rules.Grace/2) // before another call finishes the job, and the stream rolls over
	case c.versioned():
		return min(limit, engineRemembersDeletes/2)
	default:
		return limit
	}
}

func (c *Call) send(op Op, place Place, hear func(*Call, *Answer) *Action) *Action {
	action := c.ask(op, hear)
	action.Place = place
	action.Diverts = c.Name != "" && !place.Same(c.asked)
	return action
}

func (c *Call) noteSend(a *Answer) {
	if a.Class != fault.NotSent {
		c.sends++
		c.result.Unanswered = c.result.Unanswered || a.Class == fault.Unknown
		c.result.Diverted = c.result.Diverted || c.action.Diverts
	}
}

func (c *Call) written(a *Answer) *Action {
	c.noteSend(a)
	switch {
	case a.Class == fault.OK:
		return c.stored(a)
	case a.Class == fault.Conflict:
		return c.taken(a)
	case a.Class == fault.NotSent && c.now >= c.ownSent+c.authority():
		return c.retry(a, (*Call).look)
	case a.Class == fault.Throttled && c.own.Stream != "":
		return c.retry(a, (*Call).readBeforeRepeat)
	case a.Class == fault.NotSent, a.Class == fault.Throttled:
		return c.retry(a, (*Call).write)
	case a.Class == fault.Rejected:
		return c.rejected(a)
	case a.Class == fault.Blocked, a.Forbidden && c.holder && c.sends == 1:
		c.refusal, c.refusedAt = a.Err, c.now
		return c.look()
	case a.Class == fault.Unknown, a.Class == fault.NoIndex:
		c.holder = false // for good: the write may land at any time
		return c.backOff(a.Err, (*Call).look)
	default:
		return c.failWith(a)
	}
}

func (c *Call) stored(a *Answer) *Action {
	c.holder, c.sawDoc = false, true
	switch {
	case c.versioned():
		return c.succeed(versionedOutcome(c.Kind, a.Doc.Presence), &a.Doc)
	case c.own.Stream != "" && a.Doc.Index != c.own.Index:
		return c.checkEarlier(&a.Doc)
	default:
		return c.succeed(Created, &a.Doc)
	}
}

// taken follows a 409: the place holds a document already, or a higher version.
func (c *Call) taken(a *Answer) *Action {
	c.holder, c.sawDoc = false, true
	switch {
	case c.versioned():
		return c.succeed(Stale, &a.Doc)
	case c.Kind == Replace, c.Fetch:
		return c.backOff(a.Err, (*Call).look)
	default:
		return c.succeed(Located, &a.Doc)
	}
}
