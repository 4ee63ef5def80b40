package guard

import (
	"errors"
	"fmt"

	"github.com/createonce/createonce/internal/batch"
	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/resolver"
)

// send writes the call's body once, and waits for the answer even if the caller has gone.
func (c *call) send(write es.Write, place claims.Place, gate batch.Gate) (es.Written, error) {
	write.ID, write.Routing, write.Pipeline, write.Body = c.id, place.Routing, c.req.Pipeline, c.body
	answer, err := c.guard.writers[c.req.Refresh].Write(c.guard.life, write, gate)
	if es.Classify(err) != es.NotSent && !place.Same(c.asked) {
		c.result.Diverted = true
	}
	if errors.Is(err, es.ErrRenamed) {
		err = c.renamedError(place.Index, c.req.Pipeline)
	}
	return answer, err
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
		return nil, es.Reject(fmt.Errorf("it lives in %q, where this guard may not replace it", found.Index))
	}
	answer, err := c.send(es.Write{Action: es.Replace, Index: found.Index, If: found.Version}, place, &c.retrier)
	switch class := es.Classify(err); class {
	case es.OK:
		return c.stored(Replaced, answer, place)
	case es.Conflict, es.NoIndex:
		if class == es.Conflict {
			if err := c.checkIndex(answer.Index, place); err != nil {
				return nil, err
			}
		}
		return (*call).look, c.backOff(err)
	case es.Blocked:
		if found.Index != c.asked.Index {
			err = es.Reject(err) // one correction to a read-only past must not stop the others
		}
		return nil, err
	default:
		return c.retry((*call).look, err)
	}
}
