package protocol

// A release is one conditional delete of a claim. There are three:
//
//   - A: by the holder, when its first send was rejected for its body, or it gives up before any send.
//   - B: by the holder, when its write met a block or lacked a privilege, and the document is still
//     absent after Grace.
//   - C: by anyone, when the claim was Horizon old before the read that found no document.
//
// A and B use the version of the holder's own write: one that it only read may be a finisher's.
// Only a call of kind Release deletes a claim that has a tombstone. The others overwrite it.

import (
	"errors"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

func (c *Call) expired() bool { return c.read.Expired(c.rules.Horizon, c.readAt.Wall) }

// release is the end of a call of kind Release that found no document.
func (c *Call) release() *Action {
	if !c.read.Exists() {
		return c.notFound(ErrNotFound)
	}
	return c.leave(errors.New("it has no document"))
}

// keepClaim is the end of a call of kind Release that found a document.
func (c *Call) keepClaim() *Action {
	if c.searched && c.doc.Index != c.read.Index {
		return c.fail(Rejected, fmt.Errorf("%w from %q to %q; repair mends its claim", ErrMoved, c.read.Index, c.doc.Index))
	}
	return c.fail(Rejected, fmt.Errorf("its document is stored in %q, so its claim must stay", c.doc.Index))
}

// leaveRefusing frees an ID whose claimed place takes no writes, so that it can go elsewhere.
func (c *Call) leaveRefusing() *Action {
	refusal := c.refusal
	if refusal == nil {
		refusal = fmt.Errorf("index %q is write-blocked", c.read.Index)
	}
	if !c.holder || c.refusal == nil {
		c.leftIndex, c.leftErr = c.read.Index, refusal
		return c.leave(fmt.Errorf("its index %q is write-blocked", c.read.Index))
	}
	wait := c.rules.Grace - (c.readAt.Mono - c.refusedAt)
	switch {
	case wait > 0 && c.timeLeft() > 0:
		return c.after(wait, (*Call).look)
	case wait > 0:
		return c.fail(Temporary, refusal)
	case !c.roleChecked:
		return c.checkRole()
	default:
		c.leftIndex, c.leftErr = c.read.Index, refusal
		return c.releaseOwn("its index refuses the write", (*Call).startAgain) // release B
	}
}

// leave is release C, or says when that can come.
func (c *Call) leave(why error) *Action {
	if !c.expired() {
		from := c.read.At.Add(c.rules.Horizon).UTC().Format(time.RFC3339)
		return c.fail(Pending, fmt.Errorf("%w; its claim cannot be released before %s", why, from))
	}
	if !c.roleChecked {
		return c.checkRole()
	}
	if c.read.Tombstone.Set && c.Kind != Release {
		return c.moveExpired()
	}
	c.releasedFrom, c.releasedFor = c.read.Index, why.Error()
	return c.deleteExpired()
}

// moveExpired makes the release and the new claim one conditional write, so the tombstone is never missing.
func (c *Call) moveExpired() *Action {
	vacant := c.read
	action := c.startAgain()
	c.vacant, c.mustClaim, action.MakeIndex = vacant, true, true
	return action
}

// deleteExpired is safe to repeat, because only this one version can ever be deleted.
func (c *Call) deleteExpired() *Action {
	action := c.ask(DeleteClaim, (*Call).expiredWasDeleted)
	action.Claim = c.read
	return action
}

func (c *Call) expiredWasDeleted(a *Answer) *Action {
	switch a.Class {
	case fault.OK:
		c.events |= ReleasedClaim
	case fault.Conflict: // the claim has changed, and the next look shows how
	default:
		return c.retry(a, (*Call).deleteExpired)
	}
	switch {
	case c.Kind != Release:
		return c.startAgain()
	case a.Class == fault.OK:
		return c.succeed(Released, &c.doc)
	default:
		return c.backOff(a.Err, (*Call).look)
	}
}

// tidyUp is the last step of a call that fails. It may fail too, which only leaves a claim for the
// next caller to finish.
func (c *Call) tidyUp() *Action {
	c.tidyUntil = c.now + min(c.rules.Grace, c.rules.RetryFor)
	switch {
	case c.sends == 0 && c.inDoubt:
		return c.tidy(ReadClaim, (*Call).doubtfulClaimRead)
	case c.sends == 0 && c.holder:
		return c.releaseOwn("its call gave up", (*Call).done) // release A
	case c.sends > 0 && !c.sawDoc && c.own.Exists() && c.own.Owner == c.nonce:
		return c.disown()
	default:
		return c.done()
	}
}

func (c *Call) tidy(op Op, hear func(*Call, *Answer) *Action) *Action {
	action := c.ask(op, hear)
	action.Tidy = true
	action.NotAfter = c.tidyUntil + c.rules.RequestTimeout
	return action
}

// doubtfulClaimRead rewrites an own claim whose reply was lost, to have a version that it may release.
func (c *Call) doubtfulClaimRead(a *Answer) *Action {
	if a.Class != fault.OK || !c.ownsUnused(&a.Claim) {
		return c.done()
	}
	action := c.tidy(MendClaim, (*Call).doubtfulClaimRewritten)
	action.Claim = a.Claim
	return action
}

func (c *Call) doubtfulClaimRewritten(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.done()
	}
	c.own = c.action.Claim
	c.own.Version = a.Claim.Version
	return c.releaseOwn("its call gave up", (*Call).done) // release A
}

// disown records that the claim may never have had a document. If its index is deleted, the ID is
// then not taken for one that retention removed.
func (c *Call) disown() *Action {
	action := c.tidy(MendClaim, func(c *Call, _ *Answer) *Action { return c.done() })
	action.Claim = c.own
	action.Claim.Owner = ""
	return action
}

func (c *Call) releaseOwn(why string, next func(*Call) *Action) *Action {
	c.releasedFrom, c.releasedFor = c.own.Index, why
	c.holder, c.afterRelease = false, next
	c.tidyUntil = c.now + min(c.rules.Grace, c.rules.RetryFor)
	return c.deleteOwn()
}

func (c *Call) deleteOwn() *Action {
	action := c.tidy(DeleteClaim, (*Call).ownWasDeleted)
	action.Claim = c.own
	if c.own.Tombstone.Set {
		action.Op = MendClaim
		action.Claim.Owner, action.Claim.At = "", time.UnixMilli(0) // as old as one that anyone may release
	}
	return action
}

func (c *Call) ownWasDeleted(a *Answer) *Action {
	switch {
	case a.Class == fault.OK:
		c.events |= ReleasedClaim
	case a.Class.Transient() && c.now < c.tidyUntil:
		action := c.deleteOwn()
		action.NotBefore = min(c.now+c.nextWait(), c.tidyUntil)
		return action
	case a.Class != fault.Conflict:
		c.events |= ReleaseFailed
	}
	c.own = Claim{}
	return c.afterRelease(c)
}
