package guard

// This file is the protocol, for one ID. Three rules hold throughout:
//
//  1. A document is created only at its claim's place, and only after this call's own acknowledged
//     write of the claim. A read never authorises a write: it can be stale, or undone by a failover.
//  2. A claim's place never changes. A claim is removed only by the releases in release.go.
//  3. Nothing beneath resends a write. Every answer but success or a rejected body means "may be stored".

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/canonical"
	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/places"
	"github.com/createonce/createonce/resolver"
)

// resolve finds the place asked for.
func (c *call) resolve() (step, error) {
	if c.findAsked(fromMemory) == nil {
		return (*call).begin, nil
	}
	return c.aside(func(c *call) (step, error) {
		if err := c.findAsked(c.ctx); err != nil {
			return c.retry((*call).resolve, err)
		}
		return (*call).begin, nil
	})
}

func (c *call) findAsked(ctx context.Context) error {
	state, err := c.guard.registry.State(ctx)
	if c.backfilling = state.Backfilling; err == nil {
		c.asked, c.missing, err = c.guard.targets.place(ctx, c.req.Index, c.req.Routing, c.mustClaim)
	}
	return err
}

// begin chooses the first step. Looking first is always allowed, and cheaper for a duplicate.
// It also keeps a replay from making a deleted index again, which would hide that it was gone.
func (c *call) begin() (step, error) {
	switch {
	case c.asked.Index == c.leftIndex:
		return nil, c.leftErr
	case !c.mustClaim && (c.missing || c.backfilling || c.guard.duplicates.high()):
		return (*call).look, nil
	case c.backfilling:
		return c.aside((*call).adopt)
	default:
		return (*call).claim, nil
	}
}

// adopt comes before claim while a backfill is unfinished, as the ID may have a document but no claim.
func (c *call) adopt() (step, error) {
	copies, err := c.guard.finder.Copies(c.ctx, c.id)
	if err != nil {
		return c.retry((*call).adopt, err)
	}
	if len(copies) == 0 {
		return (*call).claim, nil
	}
	c.triedClaim = true
	_, err = c.guard.claims.Write(c.ctx, claims.Claim{ID: c.id, Place: copies[0]}, nil)
	if err != nil && fault.Classify(err) != fault.Conflict {
		return c.retry((*call).look, err)
	}
	return (*call).look, nil
}

// claim is step 1: try to become the ID's holder.
func (c *call) claim() (step, error) {
	if c.triedClaim = true; c.nonce == "" {
		c.nonce = c.guard.world.nonce()
	}
	return c.writeClaim(claims.Claim{ID: c.id, Place: c.asked, Owner: c.nonce}, (*call).claimed)
}

func (c *call) claimed(err error) (step, error) {
	switch fault.Classify(err) {
	case fault.OK:
		c.observe(false)
		return (*call).write, nil
	case fault.Conflict:
		c.observe(true)
		return (*call).look, nil
	case fault.NotSent:
		return c.retry((*call).resolve, err)
	default:
		return c.retry((*call).look, err)
	}
}

// write is step 2: create the document at the claim's place.
func (c *call) write() (step, error) {
	return c.send(es.Write{Action: es.Create, Index: c.own.WriteName()}, c.own.Place, (*authorised)(c), (*call).written)
}

func (c *call) written(answer es.Written, err error) (step, error) {
	place, class := c.own.Place, fault.Classify(err)
	if class != fault.NotSent {
		c.sends++
	}
	switch class {
	case fault.OK:
		return c.stored(Created, answer, place)
	case fault.Conflict:
		c.holder = false
		if err := c.checkIndex(answer.Index, place); err != nil {
			return nil, err
		}
		if !c.req.Replace && !c.req.Fetch {
			return c.succeed(Located, answer.Index, place)
		}
		return (*call).look, c.backOff(err)
	case fault.NotSent:
		if errors.Is(err, errAuthorityExpired) {
			return c.retry((*call).look, err)
		}
		return c.retry((*call).write, err)
	case fault.Throttled:
		if place.Stream != "" {
			return c.retry((*call).writeIfAbsent, err)
		}
		return c.retry((*call).write, err)
	case fault.Rejected:
		if c.holder && c.sends == 1 {
			c.releaseOwn("its body was rejected") // release A
		}
		return c.rejected(err)
	case fault.Blocked:
		c.blockErr, c.blockedAt = err, time.Now()
		c.guard.targets.forget(c.req.Index)
		return (*call).look, nil
	case fault.Unknown, fault.NoIndex:
		c.holder = false // for good: the write may land at any time
		return (*call).look, c.backOff(err)
	default:
		return nil, err
	}
}

// writeIfAbsent repeats a throttled write to a data stream. The first may be stored, and after a
// rollover the second would not meet it.
func (c *call) writeIfAbsent() (step, error) {
	seen, err := c.guard.places.Read(c.ctx, c.id, c.own.Place, false)
	switch {
	case err != nil:
		return c.retry((*call).writeIfAbsent, err)
	case seen.Presence == places.Absent:
		return (*call).write, nil
	default:
		return (*call).look, nil
	}
}

// look is step 3: read the claim, then the document at its place.
func (c *call) look() (step, error) {
	c.guard.inspect(c.ctx, c.id, c.req.Fetch && !c.req.Replace, func(found inspection, err error) {
		located := found.Presence == places.Present && !c.req.Replace && !c.req.Fetch
		isNew := found.claim == nil && !c.triedClaim
		c.resume(err == nil && (located || isNew), func(c *call) (step, error) { return c.looked(found, err) })
	})
	return nil, errSuspended
}

func (c *call) looked(found inspection, err error) (step, error) {
	switch {
	case err != nil:
		return c.retry((*call).look, err)
	case found.claim == nil:
		return c.unclaimed()
	case found.Presence == places.Present:
		return c.present(found)
	case found.Presence == places.IndexGone:
		return c.indexGone(found)
	default:
		return c.absent(found)
	}
}

var errClaimVanished = errors.New("the claim that refused this call is not there to read")

func (c *call) unclaimed() (step, error) {
	if c.triedClaim {
		if err := c.backOff(errClaimVanished); err != nil {
			return nil, err
		}
	}
	if c.sends > 0 {
		return c.startAgain()
	}
	c.mustClaim = true
	return (*call).resolve, nil
}

func (c *call) present(found inspection) (step, error) {
	c.holder, c.inDoubt = false, false
	c.observe(true)
	if c.req.Replace {
		return c.replace(found)
	}
	if c.req.Fetch {
		if found.Source == nil {
			return nil, fmt.Errorf("cannot fetch the stored document: index %q keeps no _source", found.Index)
		}
		c.result.Version = resolver.Version(found.Version)
		c.result.Source, c.result.Differs = found.Source, !canonical.Equal(found.Source, c.body)
	}
	return c.succeed(Located, found.Index, found.claim.Place)
}

func (c *call) indexGone(found inspection) (step, error) {
	gone := fmt.Errorf("%w: %q", resolver.ErrIndexGone, found.claim.Index)
	switch {
	case c.ownsUnused(found.claim):
		return c.finish(*found.claim) // as the first write would have, this makes the index again
	case !c.guard.config.RecreateExpired:
		return nil, newError(c.id, ErrRejected, gone)
	}
	if err := c.releaseExpired(found, fmt.Sprintf("its index %q is gone", found.claim.Index)); err != nil {
		return nil, err
	}
	return c.startAgain()
}

// absent waits for the claim's creator, and then finishes the job in the same place.
func (c *call) absent(found inspection) (step, error) {
	claim := *found.claim
	if c.ownsUnused(&claim) {
		return c.finish(claim) // the claim's reply was lost
	}
	blocked := c.blockErr != nil && claim.Place == c.own.Place
	if !blocked {
		var err error
		if blocked, err = c.guard.places.Blocked(c.ctx, claim.Place); err != nil {
			return c.retry((*call).look, err)
		}
	}
	if blocked {
		// Never rewritten, or retries would keep the claim too young to release.
		return c.leaveBlocked(found)
	}
	if left := c.graceLeft(found); left > 0 {
		return (*call).look, c.wait(min(left, c.nextWait()), ErrPending, fmt.Errorf("another call is writing it to %q", claim.WriteName()))
	}
	if !c.mayWriteAt(claim.Place) {
		return nil, newError(c.id, ErrPending, fmt.Errorf("it belongs in %q, where this guard may not finish it", claim.WriteName()))
	}
	return c.finish(claim)
}

func (c *call) ownsUnused(claim *claims.Claim) bool {
	return c.nonce != "" && claim.Owner == c.nonce && c.sends == 0
}

// graceLeft returns how much longer the claim's creator was owed when the reads began.
// A read from within Grace shows nothing, however late its answer comes.
func (c *call) graceLeft(found inspection) time.Duration {
	claim := found.claim
	if claim.Version != c.watched {
		c.watched, c.watchedSince = claim.Version, time.Now()
	}
	grace := c.guard.config.Grace
	// The wait keeps a body and its place one caller's, so a call that asked for this very place may
	// cut it short. In a data stream it also lets a slow write land before a rollover can hide it.
	if claim.Stream == "" {
		if claim.Version == c.own.Version {
			return 0
		}
		if claim.Same(c.asked) {
			grace /= 10
		}
	}
	return grace - max(found.age, found.began.Sub(c.watchedSince))
}

// finish rewrites the claim, which authorises this call's write and voids every pending release.
func (c *call) finish(claim claims.Claim) (step, error) {
	if c.ownsUnused(&claim) {
		c.asked = claim.Place
	} else {
		c.holder, claim.Owner = false, ""
	}
	others := claim.Owner == "" && claim.Version != c.own.Version
	return c.writeClaim(claim, func(c *call, err error) (step, error) {
		switch {
		case fault.Classify(err) == fault.Conflict:
			return (*call).look, c.backOff(err)
		case err != nil:
			return c.retry((*call).look, err)
		case others:
			c.guard.counts.takenOver.Add(1)
			c.guard.config.Logger.InfoContext(c.ctx, "finishing another call's claim", "id", c.id, "index", claim.WriteName())
		}
		return (*call).write, nil
	})
}
