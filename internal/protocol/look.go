package protocol

// This file is step 3: read the claim, then its place, and gather what else a verdict needs.

import (
	"errors"

	"github.com/createonce/createonce/internal/fault"
)

// evidence is what one look has shown so far.
type evidence struct {
	read     Claim // as it was read
	readAt   Time  // before it was read, and so before the document was looked for
	doc      Sighting
	placeErr error // why the claim's place cannot be read
	isStray  bool  // doc is a copy under the request's name, and the claim's place may have another
	facts    IndexFacts

	described   bool
	searched    bool
	namedRead   bool
	indexMade   bool
	roleChecked bool
	userAsked   bool
	userAllows  bool
}

func (c *Call) look() *Action {
	c.evidence = evidence{}
	return c.ask(ReadClaim, (*Call).claimRead)
}

func (c *Call) claimRead(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	if !a.Claim.Exists() {
		return c.unclaimed()
	}
	c.read, c.readAt = a.Claim, a.Sent
	c.inDoubt = c.inDoubt && c.read.Owner == c.nonce
	if c.read.Version != c.watched {
		c.watched, c.watchedSince = c.read.Version, c.now
	}
	if c.outranked() {
		c.observe(true)
		return c.succeed(Stale, &Sighting{Presence: Absent, Place: c.read.Place})
	}
	action := c.ask(ReadPlace, (*Call).placeRead)
	action.Place = c.read.Place
	action.Detail = c.detail(Existence)
	action.Fresh = c.changes()
	return action
}

var errClaimVanished = errors.New("the claim that refused this call is not there to read")

func (c *Call) unclaimed() *Action {
	switch {
	case !c.Claims() && c.target.Backfilling && c.Kind != Release:
		return c.searchUnclaimed()
	case !c.Claims():
		c.doc.Presence = Absent
		return c.judge()
	case c.sends > 0:
		return c.backOff(errClaimVanished, (*Call).startAgain)
	}
	c.mustClaim = true
	if c.triedClaim {
		return c.backOff(errClaimVanished, (*Call).resolve)
	}
	return c.resolve()
}

// placeRead never takes a read that failed for "absent".
func (c *Call) placeRead(a *Answer) *Action {
	switch {
	case a.Class == fault.OK:
		c.doc = a.Doc
	case a.Class == fault.Refused && c.prefersName() && !c.target.Includes(c.read.Place):
		c.placeErr = a.Err // the request may yet reach a copy under its own name
	default:
		return c.retry(a, (*Call).look)
	}
	return c.judge()
}

// judge asks for the next piece of evidence that is missing, or else acts on it all.
func (c *Call) judge() *Action {
	switch {
	case c.ownsUnused(&c.read) && c.doc.Presence == Absent:
		return c.finish() // the claim's reply was lost, or its authority ran out in a queue
	case c.doc.Presence == Absent && c.read.Exists() && !c.described:
		return c.describe()
	case c.creatorHasTime():
		return c.waitForCreator()
	case c.mayBeOutdated() && !c.searched:
		return c.search()
	case c.needsFreshName():
		return c.refreshName()
	case c.prefersName() && !c.namedRead && !c.isWhereNamed():
		return c.readNamed()
	case c.placeErr != nil && c.rules.Confine && !c.Claims():
		return c.notFound(ErrNotFound)
	case c.placeErr != nil:
		return c.fail(Stop, c.placeErr)
	case c.doc.Presence == Present:
		return c.present()
	default:
		return c.missing()
	}
}

// hearThenJudge is the rest of a step that only adds to the evidence.
func (c *Call) hearThenJudge(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	return c.judge()
}

func (c *Call) describe() *Action {
	action := c.ask(Describe, (*Call).wasDescribed)
	action.Place = c.read.Place
	return action
}

func (c *Call) wasDescribed(a *Answer) *Action {
	c.described, c.facts = true, a.Facts
	return c.hearThenJudge(a)
}

// checkRole comes before a step that rests on "absent", or on a whole body. Either is evidence only
// for a role that sees every document and field.
func (c *Call) checkRole() *Action {
	action := c.ask(CheckRole, (*Call).roleWasChecked)
	if c.doc.Presence != IndexGone {
		action.Place = c.doc.Place
	}
	action.Everywhere = c.searched && (c.doc.Presence != Present || c.doc.Uncovered) // the search found nothing
	return action
}

func (c *Call) roleWasChecked(a *Answer) *Action {
	c.roleChecked = true
	return c.hearThenJudge(a)
}

// present acts on a document that exists.
func (c *Call) present() *Action {
	c.holder, c.inDoubt, c.sawDoc = false, false, true
	c.observe(true)
	needsBody := c.Kind == Update || c.Kind == Create && c.Fetch
	switch {
	case c.Kind == Release:
		return c.keepClaim()
	case !c.roleChecked && (needsBody || c.changes() && c.doc.Uncovered):
		return c.checkRole()
	case needsBody && c.doc.Source == "":
		return c.fail(Stop, errNoSource(c.doc.Index))
	case c.Kind == Create:
		c.result.Foreign = c.outOfBounds(c.doc.Place)
		return c.succeed(Located, &c.doc)
	case c.Kind != Replace && c.outOfBounds(c.doc.Place):
		return c.notFound(ErrNotFound)
	case c.Kind == Locate:
		return c.succeed(Located, &c.doc)
	case c.Kind == Update:
		return c.ask(Change, (*Call).changed)
	default:
		return c.overwrite()
	}
}

func (c *Call) notFound(why error) *Action {
	c.result.Err = why
	empty := Sighting{Presence: Absent}
	if c.doc.Presence == Absent && !c.outOfBounds(c.read.Place) {
		empty.Place = c.read.Place // where the document would return to
	}
	return c.succeed(NotFound, &empty)
}
