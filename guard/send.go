package guard

import (
	"errors"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/resolver"
)

// writeClaim creates a claim, or rewrites one that has a version. Only this authorises a write.
func (c *call) writeClaim(claim claims.Claim, then func(*call, error) (step, error)) (step, error) {
	sent, isNew := time.Now(), claim.Version == es.Version{}
	claim.At = c.guard.world.now()
	c.guard.claims.StartWrite(c.guard.life, claim, &c.retrier, func(version es.Version, err error) {
		class := fault.Classify(err)
		switch {
		case class == fault.OK:
			c.own, c.ownSent, c.holder, c.inDoubt = claim, sent, claim.Owner != "", false
			c.own.Version = version
		case class != fault.NotSent && class != fault.Refused && claim.Owner != "":
			c.holder, c.inDoubt = false, true
		}
		c.resume(isNew && (class == fault.OK || class == fault.Conflict), func(c *call) (step, error) { return then(c, err) })
	})
	return nil, errSuspended
}

// send writes the call's body once, and hears the answer even if the caller has gone.
func (c *call) send(write es.Write, place claims.Place, gate batch.Gate, then func(*call, es.Written, error) (step, error)) (step, error) {
	write.ID, write.Routing, write.Pipeline, write.Body = c.id, place.Routing, c.req.Pipeline, c.body
	c.guard.writers[c.req.Refresh].Start(c.guard.life, write, gate, func(answer es.Written, err error) {
		if fault.Classify(err) != fault.NotSent && !place.Same(c.asked) {
			c.result.Diverted = true
		}
		c.resume(err == nil && answer.Index == place.Index, func(c *call) (step, error) {
			if errors.Is(err, es.ErrRenamed) {
				return then(c, answer, c.renamedError(place.Index, c.req.Pipeline))
			}
			return then(c, answer, err)
		})
	})
	return nil, errSuspended
}

// stored ends a call whose write was acknowledged.
func (c *call) stored(outcome Outcome, answer es.Written, place claims.Place) (step, error) {
	if err := c.checkIndex(answer.Index, place); err != nil {
		return nil, err
	}
	c.result.Version, c.result.Shards = resolver.Version(answer.Version), Shards(answer.Shards)
	return c.succeed(outcome, answer.Index, place)
}

// checkIndex fails if the index that answered a write is not the place that it was aimed at.
func (c *call) checkIndex(answered string, place claims.Place) error {
	if answered == place.Index {
		return nil
	}
	return c.checkOtherIndex(answered, place, c.req.Pipeline)
}

func (r *retrier) checkOtherIndex(answered string, place claims.Place, pipeline string) error {
	var same bool
	err := r.until(func() (err error) {
		same, err = r.guard.places.Includes(r.ctx, place, answered)
		return err
	})
	if err == nil && !same {
		return fmt.Errorf("it went to index %q: %w", answered, r.renamedError(place.Index, pipeline))
	}
	return err
}

// renamedError names the pipelines that can have changed where a write to index went.
func (r *retrier) renamedError(index, pipeline string) error {
	settings, err := r.guard.places.Settings(r.ctx, index)
	if err != nil {
		return fmt.Errorf("%w; see the pipelines of index %q", es.ErrRenamed, index)
	}
	return fmt.Errorf("%w; a write to index %q runs pipeline %q", es.ErrRenamed, index, settings.Pipelines(pipeline))
}

// replace overwrites the document that look found. It is conditional, so it can never create one;
// and its body is fixed, so unlike an Update it can be repeated after any answer.
func (c *call) replace(found inspection) (step, error) {
	place := found.claim.Place
	if !c.mayWriteAt(place) {
		return nil, fault.Reject(fmt.Errorf("it lives in %q, where this guard may not replace it", found.Index))
	}
	write := es.Write{Action: es.Replace, Index: found.Index, If: found.Version}
	return c.send(write, place, &c.retrier, func(c *call, answer es.Written, err error) (step, error) { return c.replaced(found, answer, err) })
}

func (c *call) replaced(found inspection, answer es.Written, err error) (step, error) {
	place := found.claim.Place
	switch class := fault.Classify(err); class {
	case fault.OK:
		return c.stored(Replaced, answer, place)
	case fault.Conflict, fault.NoIndex:
		if class == fault.Conflict {
			if err := c.checkIndex(answer.Index, place); err != nil {
				return nil, err
			}
		}
		return (*call).look, c.backOff(err)
	case fault.Rejected:
		return c.rejected(err)
	case fault.Blocked:
		if found.Index != c.asked.Index {
			err = fault.Reject(err) // one correction to a read-only past must not stop the others
		}
		return nil, err
	default:
		return c.retry((*call).look, err)
	}
}
