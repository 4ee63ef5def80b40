package protocol

// This file acts on a claim that has no document: wait for its creator, and then finish the job in the same place.

import (
	"errors"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// ownsUnused reports whether the claim is this call's own, and no write of the document has used it.
func (c *Call) ownsUnused(claim *Claim) bool {
	return claim.Exists() && c.triedClaim && claim.Owner == c.nonce && c.sends == 0
}

// refusesWrites reports whether the claim's place is known to refuse this call's write.
func (c *Call) refusesWrites() bool {
	return c.facts.Blocked || c.refusal != nil && c.read.Place == c.own.Place
}

func (c *Call) creatorHasTime() bool {
	// A versioned write never waits: the engine orders it with the creator's.
	return c.Claims() && !c.versioned() && c.doc.Presence == Absent && !c.refusesWrites() && c.graceLeft() > 0
}

// graceLeft returns how much longer the claim's creator was owed when the reads began.
// A read from within Grace shows nothing, however late its answer comes.
func (c *Call) graceLeft() time.Duration {
	grace := c.rules.Grace
	// The wait keeps a body and its place one caller's, so a call that asked for this very place may
	// cut it short. In a data stream it also lets a slow write land before a rollover can hide it.
	if c.read.Stream == "" {
		if c.read.Version == c.own.Version {
			return 0
		}
		if c.read.Same(c.asked) {
			grace /= 10
		}
	}
	age := max(c.readAt.Wall.Sub(c.read.At), c.readAt.Mono-c.watchedSince)
	return grace - age
}

func (c *Call) waitForCreator() *Action {
	switch {
	case c.timeLeft() > 0:
		return c.after(min(c.graceLeft(), c.nextWait()), (*Call).look)
	case c.sends > 0 && c.cause != nil:
		return c.fail(Temporary, c.cause)
	default:
		return c.fail(Pending, fmt.Errorf("another call is writing it to %q", c.read.WriteName()))
	}
}

// missing acts on an ID whose document was looked for and not found.
func (c *Call) missing() *Action {
	gone := c.doc.Presence == IndexGone
	switch {
	case c.Kind == Release:
		return c.release()
	case !c.Claims() && gone:
		return c.notFound(c.errIndexGone())
	case !c.Claims(), c.Kind == Delete && c.outOfBounds(c.read.Place):
		return c.notFound(ErrNotFound)
	case c.versioned() && c.read.Stream != "":
		return c.fail(Rejected, errVersionedStream)
	case c.searched && !c.roleChecked:
		return c.checkRole()
	case c.Kind == Delete:
		return c.finish()
	case gone:
		return c.indexGone()
	case c.refusesWrites():
		// Never rewritten, or retries would keep the claim too young to release.
		return c.leaveRefusing()
	case c.doc.Uncovered && c.expired():
		return c.leave(errors.New("its index is no longer covered"))
	default:
		return c.finishIfAllowed()
	}
}

func (c *Call) errIndexGone() error { return fmt.Errorf("%w: %q", ErrIndexGone, c.read.Index) }

func (c *Call) indexGone() *Action {
	unproven := c.read.unproven() || c.read.Owner == c.nonce
	switch {
	case c.holder && c.refusal != nil:
		return c.leaveRefusing()
	case c.holder && c.sends == 0:
		return c.releaseOwn("its index is gone", (*Call).startAgain) // release A
	case c.ownsUnused(&c.read):
		return c.finish() // to be the holder, who may release it
	case c.rules.RecreateExpired && c.read.Same(c.asked) && !c.indexMade:
		c.indexMade = true
		action := c.refreshName()
		action.MakeIndex = true
		return action
	case c.rules.RecreateExpired && c.read.Same(c.asked):
		return c.finishIfAllowed() // a late write would meet this one in the new index
	case c.rules.RecreateExpired, unproven:
		return c.leave(fmt.Errorf("its index %q is gone", c.read.Index))
	default:
		return c.ask(ReadClaim, (*Call).rejectIfUnchanged)
	}
}

// rejectIfUnchanged notices a call that followed the document and deleted it before this one's search.
func (c *Call) rejectIfUnchanged(a *Answer) *Action {
	switch {
	case a.Class != fault.OK:
		return c.retry(a, (*Call).look)
	case a.Claim.Version != c.read.Version:
		return c.backOff(errors.New("another call changed its claim"), (*Call).look)
	default:
		return c.fail(Rejected, c.errIndexGone())
	}
}

func (c *Call) finishIfAllowed() *Action {
	switch {
	case c.mustAskUser(c.read.Place):
		return c.askUser(c.read.Place)
	case !c.mayWriteAt(c.read.Place):
		return c.leave(fmt.Errorf("it belongs in %s, and %w", describePlace(c.read.Place), ErrConfined))
	case c.read.Stream != "" && !c.roleChecked:
		// Elsewhere a hidden document would answer the write with a 409. After a rollover it does not.
		return c.checkRole()
	default:
		return c.finish()
	}
}

// finish rewrites the claim, which authorises this call's write and voids every pending release.
func (c *Call) finish() *Action {
	claim := c.read
	switch {
	case c.ownsUnused(&claim):
		c.asked = claim.Place
	case c.isStray && c.Kind == Delete:
		claim = claim.PointedAt(claim.Place) // a delete cannot create, so it need not be at the claim's place
	case c.doc.Presence == Present:
		claim = claim.PointedAt(c.doc.Place)
	default:
		c.holder, claim.Owner = false, ""
	}
	return c.writeClaim(&claim, (*Call).finished)
}

func (c *Call) finished(a *Answer) *Action {
	others := c.action.Claim.Owner == "" && c.read.Version != c.own.Version
	c.noteClaimWrite(a)
	switch {
	case a.Class == fault.Conflict:
		return c.backOff(a.Err, (*Call).look)
	case a.Class != fault.OK:
		return c.retry(a, (*Call).look)
	case c.Kind == Delete && (c.doc.Presence == IndexGone || c.doc.Presence == Absent && c.refusesWrites()):
		return c.notFound(ErrNotFound) // the claim has the tombstone, and no write can land there
	case c.holder && c.doc.Presence == IndexGone:
		return c.indexGone()
	case others && !c.versioned():
		c.events |= TookOver
	}
	return c.write()
}
