package protocol

// A look reads the claim, then its place, and then whatever else a verdict needs.

import "github.com/createonce/createonce/internal/fault"

// evidence is what one look has shown so far.
type evidence struct {
	answered states // the steps of this look that are done
	claim    Claim
	readAt   Time     // before the claim was read, and so before any document was looked for
	atClaim  Sighting // what the claim's place holds
	placeErr error    // why that cannot be read
	atTarget Sighting // what the destination of the claim's move holds
	doc      Sighting // the ID's document, for this request
	standing standing // of doc
	// sameShard means that doc is stored under another routing than the request's, and the engine finds it under both.
	sameShard bool
	facts     *IndexFacts
	// ownerAnswered is as in Answer. It is from before any document was looked for.
	ownerAnswered bool
}

// standing is how a document relates to its claim.
type standing uint8

const (
	claimed   standing = iota
	misplaced          // the claim should be pointed at it
	stray              // the claim is to stay as it is
)

func (c *Call) look() *Action {
	c.evidence = evidence{}
	return c.enter(ReadingClaim, ReadClaim)
}

// lookAfter looks again after a write whose effect the next look will show.
func (c *Call) lookAfter(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	return c.look()
}

func (c *Call) claimRead(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	c.claim, c.readAt, c.ownerAnswered = a.Claim, a.Sent, a.OwnerAnswered
	if c.claim.Version != c.watched {
		c.watched, c.watchedSince = c.claim.Version, c.now
		c.freshName = false // its writer may have made an index since the name was looked up
	}
	c.notePermit()
	switch {
	case c.permit.status == permitUnused:
		return c.undo() // its reply was lost, or its time ran out in a queue
	case !c.claim.Exists():
		c.doc.Presence = Absent
		return c.decide()
	}
	action := c.enter(ReadingPlace, ReadPlace)
	action.Place = c.claim.Place
	action.Detail = c.detail(!c.onlyLocates() && (c.claim.Routing != "" || c.asked.Routing != "") || c.claim.Move != nil)
	action.Fresh = c.Changes()
	return action
}

// detail is what a read must say about the document.
func (c *Call) detail(withRouting bool) Detail {
	switch {
	case c.Fetch, c.Kind == Update, c.compares:
		return WithSource
	case withRouting:
		return WithRouting
	default:
		return Existence
	}
}

// placeRead never takes a read that failed for "absent".
func (c *Call) placeRead(a *Answer) *Action {
	switch {
	case a.Class == fault.OK:
		c.atClaim, c.doc = a.Doc, a.Doc
	case a.Class == fault.Refused && c.prefersName() && !c.target.Includes(c.claim.Place) && c.claim.Move == nil:
		c.placeErr = a.Err // the request may yet reach a copy under its own name
	default:
		return c.retry(a, (*Call).look)
	}
	return c.decide()
}

// decide runs after each piece of evidence. Every rule either returns the next action, or nil to leave it to the next rule.
func (c *Call) decide() *Action {
	// First what earlier writes have left open: until that is settled, the claim's place may not hold the ID's document.
	if next := c.concludeOwnMove(); next != nil {
		return next
	}
	if next := c.settleMove(); next != nil {
		return next
	}
	if next := c.concludeDeletion(); next != nil {
		return next
	}
	if c.ending {
		return c.done()
	}
	if c.outranked() {
		c.observe(true)
		return c.succeed(Stale, &Sighting{Presence: Absent})
	}
	if next := c.findDocument(); next != nil {
		return next
	}
	if next := c.concludeDoubt(); next != nil {
		return next
	}
	if c.doc.exists() {
		return c.present()
	}
	return c.missing()
}

// findDocument leaves in c.doc the document that the request is about, or shows that there is none.
func (c *Call) findDocument() *Action {
	if left := c.creatorsTimeLeft(); left > 0 {
		return c.waitFor(left, "writing", c.claim.Place)
	}
	switch {
	case c.needsFreshName():
		return c.refreshName(RefreshingName)
	case c.needsNamedRead():
		return c.readNamed(ReadingNamed, c.target.Members)
	case c.needsSearch():
		return c.search()
	case c.standing == misplaced && c.Kind != Locate && c.Kind != Release:
		return c.follow()
	case c.needsDestinationRead():
		return c.readNamed(ReadingDestination, []string{c.asked.Index})
	case c.needsRoutingRead():
		return c.readRouting()
	case c.isLeftBehind():
		c.doc = Sighting{Presence: Absent}
	}
	return nil
}

// present acts on an ID that has a document.
func (c *Call) present() *Action {
	c.observe(true)
	switch {
	case c.Kind == Release:
		return c.keepClaim()
	case c.Kind == Create:
		return c.locate()
	case c.isImmutable():
		return c.keepFirstWrite()
	case c.relocates():
		return c.relocate()
	case !c.reachesDocument():
		return c.notFound()
	case c.Kind == Locate, c.Kind == Mend, c.Kind == Relocate:
		return c.answer(Located)
	default:
		return c.change()
	}
}

// missing acts on an ID that has none.
func (c *Call) missing() *Action {
	switch {
	case !c.claims() && c.Kind != Release && (c.Kind != Relocate || c.placeErr == nil):
		return c.notFound()
	case c.placeErr != nil:
		return c.fail(Stop, c.placeErr)
	case c.needsWholeView() && !c.answered.has(CheckingRole):
		return c.checkRoleSeesAbsence()
	case c.Kind == Release:
		return c.release()
	case c.permitMet(fault.Conflict) && c.versioned():
		return c.metEngineTombstone()
	case c.Kind == Delete:
		return c.rememberDelete()
	default:
		return c.create()
	}
}

// locate answers a create of an ID that has a document.
func (c *Call) locate() *Action {
	if next := c.findLikeness(); next != nil {
		return next
	}
	c.noteNotStored()
	if !c.Fetch {
		c.result.Private = c.isPrivate()
		return c.leaveDocument(Located, &c.doc)
	}
	if next := c.requireWholeSource(); next != nil {
		return next
	}
	return c.answer(Located)
}

// answer ends a call that writes nothing more.
func (c *Call) answer(outcome Outcome) *Action {
	switch {
	case c.doubt != nil && c.doubt.mayLand && (!c.Repeatable() || outcome == NotFound):
		// After an alias swap the name no longer reaches the document, and a late delete still does.
		return c.fail(Unknown, c.doubt.cause)
	case !c.answered.has(Confirming):
		return c.confirm()
	}
	c.result.Private = c.isPrivate()
	return c.leaveDocument(outcome, &c.doc)
}

// isPrivate reports whether the document may be another tenant's.
func (c *Call) isPrivate() bool { return c.target.Moves == MoveNever && !c.reachesDocument() }

func (c *Call) notFound() *Action {
	if !c.claim.Exists() && !c.doc.exists() {
		c.answered.add(Confirming) // with no claim, no move could have hidden the document
	}
	action := c.answer(NotFound)
	if c.result.Outcome == NotFound {
		c.result.Doc, c.result.Err = Sighting{Presence: Absent}, ErrNotFound
		if c.Name == "" && c.doc.Presence == IndexGone && !c.claim.Vacant {
			c.result.Err = errIndexGone(c.claim.Index)
		}
	}
	return action
}

// confirm reads the claim again. If a move began after the first read, the place may have held a copy
// that will be thrown away, or nothing while the document was elsewhere. A change to such a copy would be lost.
func (c *Call) confirm() *Action { return c.enter(Confirming, ReadClaim) }

func (c *Call) confirmed(a *Answer) *Action {
	now, first := &a.Claim, &c.claim
	unchanged := now.Version == first.Version ||
		now.Place == first.Place && now.Move == nil && first.Move == nil && same(now.From, first.From) && c.doc.exists() && c.standing == claimed && !c.Changes()
	if a.Class != fault.OK || !unchanged || now.Fingerprint != first.Fingerprint {
		c.evidence = evidence{}
		return c.claimRead(a)
	}
	return c.decide()
}

// describe asks about the index at a place.
func (c *Call) describe(state State, place Place, detail Detail) *Action {
	action := c.enter(state, Describe)
	action.Place, action.Detail = place, detail
	return action
}

func (c *Call) described(a *Answer) *Action {
	switch {
	case a.Class == fault.OK:
		c.facts = a.Facts
	case a.Class == fault.Refused && c.Compare && c.action.Detail == WithSource:
		c.facts = &IndexFacts{OfSource: true, AltersSource: true} // the role may write, and only cannot compare
	default:
		return c.retry(a, (*Call).look)
	}
	return c.decide()
}
