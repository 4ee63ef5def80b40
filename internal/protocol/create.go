package protocol

// This file stores a document for an ID that has none: choose the place, claim it, and write.

import (
	"errors"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// creatorsTimeLeft returns how long to wait for the claim's writer to store its document. It counts from
// when the read was sent, because a read that left within Grace proves nothing, however late its answer comes.
func (c *Call) creatorsTimeLeft() time.Duration {
	claim, grace := &c.claim, c.rules.Grace
	if !c.Offers() || !claim.Exists() || c.doc.exists() || c.placeErr != nil || c.mayLeavePlace() {
		return 0
	}
	watched := c.readAt.Mono - c.watchedSince
	age := max(c.readAt.Wall.Sub(claim.At), watched)
	switch {
	case c.ownsClaim() && !c.mayLand:
		return 0
	case claim.Stream != "":
		return grace - age // so that a slow write lands before a rollover can hide it
	case c.ownsClaim(), claim.Vacant, c.doc.Presence == IndexGone, c.versioned() && c.reaches(claim.Place):
		return 0
	case claim.Same(c.asked):
		return grace/10 - age // both writes go to one place, so waiting only spares setting Writes.Marked
	default:
		// Whoever has just deleted the document needs a moment to mark its claim vacant.
		return max(grace-age, grace/10-watched)
	}
}

// create chooses where the document goes.
func (c *Call) create() *Action {
	claim := &c.claim
	switch {
	case c.permitMet(fault.Blocked):
		return c.leaveRefusingIndex()
	case c.versioned() && claim.Stream != "" && !c.mayLeavePlace():
		return c.fail(Rejected, errVersionedStream)
	case !claim.Exists(), c.mayLeavePlace():
		return c.claimAsked()
	case claim.Same(c.asked):
		return c.claimAgain()
	case c.doc.Presence == IndexGone && claim.Stream == "":
		return c.pending(fmt.Sprintf("its index %q is gone", claim.Index), claim.At)
	case !c.mayUseClaimedPlace() && c.target.Indirect && !c.freshName:
		return c.refreshName(RefreshingName) // the alias may have rolled over to the claim's index
	case !c.mayUseClaimedPlace():
		return c.pending("it is claimed for "+claim.Quoted(), claim.At)
	case !c.answered.has(Describing):
		return c.describe(Describing, claim.Place, Existence)
	case c.facts.Blocked:
		// The claim is not rewritten, or retries would keep it from expiring.
		return c.pending(fmt.Sprintf("its index %q is write-blocked", claim.Index), claim.At)
	default:
		return c.claimAgain()
	}
}

// mayUseClaimedPlace reports whether the body may go to the claim's place, which is not the one asked for.
//
// A place out of reach will not do, not even for a create. The claim of a dead creator looks the same as that of a
// document which was deleted by query, and whoever has emptied an index may be about to drop it.
func (c *Call) mayUseClaimedPlace() bool {
	// A shrink can turn the name of the claim's index into an alias, which then has only the new index as its member.
	namesIt := c.Kind == Create && c.claim.Index == c.Name && c.routingFits(c.claim.Place)
	return !c.atClaim.Uncovered && (c.reaches(c.claim.Place) || namesIt || c.ownsClaim())
}

// claimAsked claims the ID for the place that the request asks for.
func (c *Call) claimAsked() *Action {
	move := c.claim.Move
	switch {
	case c.target.Unwritable != nil:
		return c.failUnwritable()
	case move != nil && move.To.Index == c.asked.Index && !c.asked.Same(c.claim.Place):
		// A late copy would answer this call's create with a 409, and pass for the ID's document.
		return c.pending("a move of it to "+move.To.Quoted()+" was abandoned", move.At)
	}
	claim := c.claim
	claim.ID, claim.Place, claim.Vacant = c.ID, c.asked, false
	claim.Writes = Writes{At: whenSent, Highest: c.versionToSend()}
	claim.Fingerprint = c.fingerprint()
	return c.claimToWrite(&claim)
}

// claimAgain takes a permit for the claim's own place. Writes that come late then meet this one there.
func (c *Call) claimAgain() *Action {
	claim := c.claimHere()
	if claim.Fingerprint != 0 && claim.Fingerprint != c.fingerprint() {
		claim.Fingerprint = 0 // either body may be the one that is stored
	}
	if c.doc.Presence == IndexGone && claim.Same(c.asked) {
		claim.Place = c.asked // in a data stream, the present generation
	}
	return c.claimToWrite(&claim)
}

// claimToWrite asks for the permit for a create, or for a write with an external version.
func (c *Call) claimToWrite(claim *Claim) *Action {
	isAsked := claim.Same(c.asked)
	switch {
	case isAsked && c.target.Missing && c.Kind != Delete:
		return c.refreshName(MakingIndex)
	case c.refusedBy != "" && c.Kind != Delete && c.refusedBy == c.writeIndex(claim.Place):
		return c.fail(Stop, c.refusal)
	}
	action := c.askPermit(Claiming, WriteClaim, claim)
	// An alias may have rolled over. It is resolved again while the claim is written, which adds no round trip.
	action.Fresh = c.target.Indirect && !c.freshName
	return action
}

// writeIndex returns the index that would take a create at the place.
func (c *Call) writeIndex(place Place) string {
	if place.Same(c.asked) {
		return c.asked.Index
	}
	return place.Index
}

var errNameChanged = errors.New("the name has come to stand for another index")

func (c *Call) claimed(a *Answer) *Action {
	before := &c.permit.before
	switch {
	case c.permitted(a):
	case a.Class == fault.Conflict && !before.Exists() && c.permits == 1:
		c.observe(true)
		return c.look()
	default:
		return c.retry(a, (*Call).look)
	}
	c.observe(before.Exists())
	if c.action.Fresh && !c.nameStillMeans(a.Target) {
		return c.backOff(errNameChanged, (*Call).startAgain)
	}
	if c.marked(&c.claim.Writes) && c.atClaim.Presence == Absent && !before.Vacant && !c.versioned() && c.usedOwner == "" {
		c.events |= TookOver
	}
	if c.Kind == Delete && !c.mustSendDelete() {
		return c.deleteRemembered()
	}
	return c.write()
}

// nameStillMeans reports whether a fresh look-up, if it succeeded, would have led to the same claim.
func (c *Call) nameStillMeans(fresh *Target) bool {
	return fresh != nil && fresh.Space == c.target.Space && fresh.Same(c.target.Place) && (c.claim.Same(c.asked) || fresh.Includes(c.claim.Place) == c.target.Includes(c.claim.Place))
}

// write sends the write that the permit is for.
func (c *Call) write() *Action {
	action := c.writeDoc(Writing, CreateDoc, c.claim.Place)
	switch {
	case c.Kind == Delete:
		action.Op, action.External = DeleteVersioned, c.External
	case c.doc.exists() && c.copiesSource():
		action.Op, action.External, action.CopiesSource = IndexVersioned, c.versionOfCopy(), true
	case c.versioned():
		action.Op, action.External = IndexVersioned, c.versionToSend()
	case c.Kind == Upsert:
		action.Op = UpsertDoc
	}
	if c.claim.Stream != "" {
		// It must land before another call finishes the job and the stream rolls over.
		return c.expires(action, c.rules.Grace/2)
	}
	return c.expires(action, c.rules.Horizon)
}

func (c *Call) written(a *Answer) *Action {
	c.usePermit(a)
	if !c.action.External.IsSet() && c.Kind != Create && !c.isImmutable() {
		c.noteDoubt(a, &Sighting{Presence: Absent, Place: c.claim.Place})
	}
	switch {
	case a.Class == fault.OK:
		return c.stored(a)
	case a.Class == fault.Conflict && c.onlyLocates() && !c.Compare:
		a.Doc.Presence = Present
		return c.leaveDocument(Located, &a.Doc)
	case a.Class == fault.Conflict && c.onlyLocates():
		c.permit.metAt = a.Doc.Place
		return c.retry(a, (*Call).look)
	case a.Class == fault.Rejected:
		return c.rejected(a)
	case a.Class == fault.NotSent, a.Class == fault.NoIndex:
		return c.backOff(a.Err, (*Call).startAgain)
	case a.Class == fault.Blocked, a.Forbidden:
		return c.refused(a)
	default:
		// The write is never simply sent again. If the first was stored and has since been deleted,
		// the ID may be elsewhere by now. A new permit fails if that is so.
		return c.retry(a, (*Call).look)
	}
}

func (c *Call) stored(a *Answer) *Action {
	switch {
	case c.Kind == Delete:
		return c.deleted(&a.Doc)
	case c.action.CopiesSource:
		return c.relocated(c.doc.Place, &a.Doc)
	case a.Noop && !a.Doc.Version.IsSet():
		// An upsert's script chose to store nothing.
		c.setOutcome(Unchanged, &a.Doc)
		c.beginEnding()
		return c.undo()
	case a.Noop:
		return c.succeed(Unchanged, &a.Doc)
	case a.Doc.exists():
		if c.sameShard && c.doc.Routing != a.Doc.Routing {
			c.result.From = c.doc.Place
		}
		return c.succeed(Replaced, &a.Doc)
	case c.claim.Stream != "" && a.Doc.Index != c.claim.Index:
		return c.checkEarlierGenerations(&a.Doc)
	default:
		return c.succeed(Created, &a.Doc)
	}
}

// refused follows a write that met a write block, or lacked a privilege.
func (c *Call) refused(a *Answer) *Action {
	c.refusedBy, c.refusal = c.writeIndex(c.claim.Place), a.Err
	c.permit.answer = fault.Blocked
	switch {
	case c.Kind == Delete && !c.doc.exists() && !a.Forbidden:
		return c.deleteRemembered() // no write can land there either
	case !c.doc.exists() && c.Kind != Delete:
		return c.look()
	}
	c.permit.status = permitUnused // whatever the write did, the claim leads to its place
	if a.Forbidden {
		return c.fail(Stop, a.Err)
	}
	return c.startAgain()
}

// leaveRefusingIndex gives back a permit whose write was refused, so that the ID can go elsewhere, as after
// a rollover. The refusal may have been for a second run of the write, so the first is given Grace to show.
func (c *Call) leaveRefusingIndex() *Action {
	left := c.rules.Grace - (c.readAt.Mono - c.permit.answeredAt)
	switch {
	case left <= 0:
		c.permit.status = permitUnused
		return c.startAgain()
	case c.timeLeft() > 0:
		return c.after(left, (*Call).look)
	default:
		return c.fail(Temporary, c.refusal)
	}
}
