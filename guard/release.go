package guard

// A release is one conditional delete of a claim. There are three:
//
//   - A: by the holder, when its first send was rejected for its body, or it gives up before any send.
//   - B: by the holder, when its write met a block and the document is still absent after Grace.
//   - C: by anyone, when the claim was Horizon old before the read that found no document.
//
// A and B use the version of the holder's own write: one that it only read may be a finisher's.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/internal/places"
)

// Release forgets an ID that has no document, so that it can be created again in any index.
// An ID that is not claimed is no error.
//
// It returns ErrRejected if the document exists. It returns ErrPending while the claim is younger than
// the registry's Horizon, because a write that the claim authorised could still land.
func (g *Guard) Release(ctx context.Context, id string) error {
	return g.byID(ctx, id, func(r *retrier) error {
		for {
			var found inspection
			err := r.until(func() (err error) {
				found, err = g.awaitInspection(r.ctx, id)
				return err
			})
			switch {
			case err != nil || found.claim == nil:
				return err
			case found.Presence == places.Present:
				return fault.Reject(fmt.Errorf("its document is stored in %q, so its claim must stay", found.Index))
			}
			err = r.releaseOld(found, "it has no document")
			if fault.Classify(err) != fault.Conflict {
				return err
			}
			if err := r.backOff(err); err != nil {
				return err
			}
		}
	})
}

// leaveBlocked frees an ID whose claimed place takes no writes, so that it can go elsewhere.
func (c *call) leaveBlocked(found inspection) (step, error) {
	block := c.blockErr
	if block == nil {
		block = fmt.Errorf("index %q is write-blocked", found.claim.Index)
	}
	if c.holder && c.blockErr != nil {
		if left := c.guard.config.Grace - found.began.Sub(c.blockedAt); left > 0 {
			return (*call).look, c.wait(left, ErrTemporary, block)
		}
		c.releaseOwn("its index is write-blocked") // release B
	} else if err := c.releaseExpired(found, fmt.Sprintf("its index %q is write-blocked", found.claim.Index)); err != nil {
		return nil, err
	}
	c.leftIndex, c.leftErr = found.claim.Index, block
	return c.startAgain()
}

// releaseExpired passes over a claim that has changed meanwhile: starting again will show it.
func (c *call) releaseExpired(found inspection, why string) error {
	if err := c.releaseOld(found, why); fault.Classify(err) != fault.Conflict {
		return err
	}
	return nil
}

// releaseOld is release C.
func (r *retrier) releaseOld(found inspection, why string) error {
	if horizon := r.guard.registry.Horizon(); found.age < horizon {
		from := found.claim.At.Add(horizon).UTC().Format(time.RFC3339)
		return newError(r.id, ErrPending, errors.New(why+", and its claim cannot be released before "+from))
	}
	if found.Presence == places.IndexGone {
		// The index may have been shrunk or reindexed under another name, with no alias.
		var copies []claims.Place
		if err := r.until(func() (err error) {
			copies, err = r.guard.finder.Copies(r.ctx, r.id)
			return err
		}); err != nil {
			return err
		}
		if len(copies) > 0 {
			return fault.Reject(fmt.Errorf("its document has moved from %q to %q; repair mends its claim", found.claim.Index, copies[0].Index))
		}
	}
	return r.deleteClaim(*found.claim, why)
}

// releaseUnused is release A for a call that gives up before any send.
func (c *call) releaseUnused() {
	if c.sends > 0 {
		return
	}
	if c.inDoubt {
		c.outliveCaller()
		claim, err := c.guard.claims.Read(c.ctx, c.id)
		if err != nil || claim == nil || !c.ownsUnused(claim) {
			return
		}
		claim.At = c.guard.world.now()
		if claim.Version, err = c.guard.claims.Write(c.ctx, *claim, &c.retrier); err != nil {
			return
		}
		c.own, c.holder = *claim, true
	}
	if c.holder {
		c.releaseOwn("its call gave up")
	}
}

// releaseOwn may fail. That only leaves a claim for the next caller to finish.
func (c *call) releaseOwn(why string) {
	c.holder = false
	caller := c.retrier
	c.outliveCaller()
	if err := c.deleteClaim(c.own, why); err != nil && fault.Classify(err) != fault.Conflict {
		c.guard.config.Logger.WarnContext(caller.ctx, "could not release a claim", "id", c.id, "cause", withoutContent(err))
	}
	c.retrier = caller
}

// outliveCaller gives the call up to Grace to tidy up, whatever has become of its context.
func (c *call) outliveCaller() {
	config := &c.guard.config
	c.ctx, c.began = c.guard.life, time.Now().Add(min(config.Grace-config.RetryFor, 0))
}

// deleteClaim is safe to repeat, because only this one version can ever be deleted.
func (r *retrier) deleteClaim(claim claims.Claim, why string) error {
	err := r.until(func() error { return r.guard.claims.Delete(r.ctx, claim) })
	if err == nil {
		r.guard.counts.released.Add(1)
		r.guard.config.Logger.InfoContext(r.ctx, "released a claim", "id", r.id, "index", claim.Index, "why", why)
	}
	return err
}
