package protocol

// A permit is a call's own acknowledged write of the claim. It is good for one write of a document,
// for a limited time. A call that does not use it puts the claim back as it was.

import (
	"strconv"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

type permit struct {
	status  permitStatus
	owner   string
	version Version // of the claim, once its write is acknowledged
	sentAt  Instant // when that write left
	before  Claim   // what it overwrote

	answer     fault.Class // to the write of the document
	answeredAt Instant
	metAt      Place // where a create met a document; the claim may name an alias of that index
}

type permitStatus uint8

const (
	noPermit             permitStatus = iota
	permitUnacknowledged              // the claim's write may be stored
	permitUnused                      // nothing has been stored under it, so it may be undone
	permitUsed
)

// askPermit writes the claim over the one that the call has read, if any.
func (c *Call) askPermit(state State, op Op, claim *Claim) *Action {
	// Each permit has an owner of its own. Otherwise a call whose latest write of the claim got no
	// answer could take an earlier one for it, and undo a permit that it has used.
	claim.Owner = c.nonce
	if c.permits > 0 {
		claim.Owner += PermitSeparator + strconv.Itoa(c.permits)
	}
	c.permits++
	c.permit = permit{owner: claim.Owner, before: c.claim}
	return c.writeClaim(state, op, claim)
}

// permitted hears the answer to askPermit, and reports whether the call has its permit.
func (c *Call) permitted(a *Answer) bool {
	switch a.Class {
	case fault.OK:
		c.claimWritten(a)
		c.permit.status, c.permit.version, c.permit.sentAt = permitUnused, a.Claim.Version, a.Sent.Mono
	case fault.NotSent, fault.Refused:
	default:
		// That includes a conflict, which after a failover can be with this very write.
		c.permit.status = permitUnacknowledged
	}
	return a.Class == fault.OK
}

// expires limits an action to the life of the permit.
func (c *Call) expires(action *Action, lifetime time.Duration) *Action {
	// Every write must land before the claim expires, and half of the time is left for the way.
	lifetime = min(lifetime, c.rules.Horizon/2)
	if action.External.IsSet() {
		lifetime = min(lifetime, engineRemembersDeletes/2)
	}
	action.NotAfter = min(action.NotAfter, c.permit.sentAt+lifetime)
	return action
}

// usePermit notes the answer to the write that the permit was for.
func (c *Call) usePermit(a *Answer) {
	c.result.Unanswered = c.result.Unanswered || a.MayLand
	c.mayLand = c.mayLand || a.MayLand && c.action.Op.canCreate()
	c.permit.answer, c.permit.answeredAt = a.Class, c.now
	// The engine runs a write again when a primary fails, so a 403, 409 or 429 can come for one that it has stored.
	storedNothing := a.Withheld || a.Class == fault.NotSent || a.Class == fault.NoIndex || a.Class == fault.Rejected && !a.MayBeStored
	if !storedNothing {
		c.permit.status, c.usedOwner = permitUsed, c.permit.owner
	}
}

// notePermit learns from a claim that the call has read whether its own write of it still stands.
func (c *Call) notePermit() {
	switch {
	case c.permit.status == noPermit, c.claim.Owner != c.permit.owner:
		c.permit = permit{}
	case c.permit.status != permitUsed:
		c.permit.status, c.permit.version = permitUnused, c.claim.Version
	}
}

// permitMet reports whether the claim is still the call's own permit, and its write got this answer.
func (c *Call) permitMet(answer fault.Class) bool {
	return c.permit.status == permitUsed && c.permit.answer == answer && c.claim.Version == c.permit.version
}

// ownsClaim reports whether the last write that the claim permitted was this call's.
func (c *Call) ownsClaim() bool { return c.usedOwner != "" && c.claim.Owner == c.usedOwner }

// undo puts back what the permit overwrote. It is conditional on the permit's own version, so it
// fails once another call has taken a permit of its own.
func (c *Call) undo() *Action {
	claim, op := c.permit.before, MendClaim
	if !claim.Exists() {
		op = DeleteClaim
	}
	claim.ID, claim.Version = c.ID, c.permit.version
	action := c.writeClaim(Undoing, op, &claim)
	action.Tidy = true
	return action
}

func (c *Call) undone(a *Answer) *Action {
	switch {
	case a.Class == fault.OK && c.action.Op == DeleteClaim:
		c.events |= ReleasedClaim
	case a.Class == fault.OK:
	case a.Class == fault.Conflict:
		c.leftTombstone = c.Kind == Delete
	case a.Class.Transient() && c.timeLeft() > 0:
		return c.after(c.nextWait(), (*Call).undo)
	default:
		c.events |= ReleaseFailed
	}
	c.permit = permit{}
	return c.startAgain()
}

// expired reports whether the writes had all landed, or never will, when the call began to look.
func (c *Call) expired(w *Writes) bool { return w.Expired(c.rules.Horizon, c.readAt.Wall) }

func (c *Call) marked(w *Writes) bool { return c.readAt.Wall.Sub(w.Marked) < c.rules.Horizon }

// allLanded reports whether none of the writes could make a document again, if doc were deleted now.
func (c *Call) allLanded(w *Writes, doc *Sighting) bool {
	if c.expired(w) {
		return true
	}
	// A delete raises the version by one, and the engine then refuses what does not beat that.
	return doc.exists() && !c.marked(w) && !w.Highest.beats(doc.Version.Number+1)
}

// mayLeavePlace reports whether the claim may name another place. This is rule 2.
func (c *Call) mayLeavePlace() bool {
	switch {
	case c.wentWithItsIndex():
		return true
	case c.claim.Vacant:
		return !c.marked(&c.claim.Writes)
	default:
		return c.allLanded(&c.claim.Writes, &c.atClaim)
	}
}

// wentWithItsIndex reports whether the claim's index has been deleted, and its one write had landed before that.
// A missing index alone proves nothing: if somebody made it again, a write that is still on its way would be a second copy.
func (c *Call) wentWithItsIndex() bool {
	claim := &c.claim
	hasOneWrite := !c.marked(&claim.Writes) && !claim.Highest.IsSet()
	// A mover, or a delete that leaves a tombstone, owns the claim although another call may have made that write.
	isOwners := claim.Move == nil && claim.Tombstone == nil
	return c.atClaim.Presence == IndexGone && claim.Stream == "" && hasOneWrite && isOwners && c.ownerAnswered
}

// claimHere returns the claim with a permit for the place that it has already.
func (c *Call) claimHere() Claim {
	claim := c.claim
	claim.At, claim.Vacant = whenSent, false
	switch {
	case c.joinsUnseenWrite():
		claim.Marked = whenSent
	case !c.marked(&claim.Writes):
		claim.Marked = time.Time{}
	case !c.versioned():
		claim.Marked = whenSent // a document may come from the marked create, while this one is still on its way
	}
	switch {
	case c.Kind == Delete: // it makes no document
	case !c.versioned(), c.claim.Vacant, c.expired(&c.claim.Writes):
		claim.Highest = c.versionToSend()
	default:
		claim.Highest = higher(claim.Highest, c.versionToSend())
	}
	return claim
}

// joinsUnseenWrite reports whether the claim's last write may land after this call's, and nothing orders the two.
func (c *Call) joinsUnseenWrite() bool {
	switch {
	case c.expired(&c.claim.Writes):
		return false
	case c.ownsClaim():
		return c.mayLand
	case c.claim.Vacant, c.atClaim.exists():
		return false
	default:
		return !c.versioned() || !c.claim.Highest.IsSet()
	}
}
