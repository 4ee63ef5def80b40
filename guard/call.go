package guard

import (
	"errors"
	"time"

	"github.com/createonce/createonce/internal/claims"
	"github.com/createonce/createonce/internal/es"
	"github.com/createonce/createonce/internal/fault"
	"github.com/createonce/createonce/resolver"
)

// call is the state of the protocol for one request. protocol.go has its steps.
type call struct {
	retrier
	req    *Request
	body   []byte
	result Result
	done   func(Result)

	observed     bool
	mappingRaces int

	// leftIndex is a write-blocked index whose claim this call released, and leftErr is the block.
	leftIndex string
	leftErr   error

	attempt
}

// attempt is what a call forgets when it starts again.
type attempt struct {
	nonce       string // made at the first claim
	asked       claims.Place
	backfilling bool
	missing     bool // the index asked for does not exist yet
	mustClaim   bool // a read found no claim
	triedClaim  bool

	own     claims.Claim // the last acknowledged write of the claim; nothing else authorises a send
	ownSent time.Time    // when that write was sent
	holder  bool         // the call may release own
	inDoubt bool         // a claim with this nonce may be stored, unacknowledged

	sends     int // document writes that may have reached the engine
	blockErr  error
	blockedAt time.Time

	watched      es.Version // the claim as last seen
	watchedSince time.Time
}

// observe tells the guard, at the first sign of it, whether the ID is a duplicate.
func (c *call) observe(duplicate bool) {
	if !c.observed {
		c.observed = true
		c.guard.duplicates.observe(duplicate)
	}
}

// retry waits and goes on with next if err may pass, and otherwise ends the call.
func (c *call) retry(next step, err error) (step, error) {
	if !fault.Classify(err).Transient() {
		return nil, err
	}
	return next, c.backOff(err)
}

func (c *call) startAgain() (step, error) {
	c.attempt = attempt{}
	c.guard.targets.forget(c.req.Index)
	return (*call).resolve, nil
}

// rejected ends the call, unless the engine may take the same body from a fresh start.
func (c *call) rejected(err error) (step, error) {
	const freshStarts = 2
	if !es.MayBeMappingRace(err) || c.mappingRaces == freshStarts {
		return nil, err
	}
	c.mappingRaces++
	return (*call).startAgain, c.backOff(err)
}

func (c *call) succeed(outcome Outcome, index string, place claims.Place) (step, error) {
	c.result.Location = resolver.Location{ID: c.id, Index: index, Routing: place.Routing}
	c.result.Outcome, c.result.Tag = outcome, c.req.Tag
	return nil, nil
}

func (c *call) mayWriteAt(place claims.Place) bool {
	allowed := c.guard.config.MayFinishAt
	return allowed == nil || place.Same(c.asked) || allowed(c.location(c.asked), c.location(place))
}

func (c *call) location(place claims.Place) resolver.Location {
	return resolver.Location{ID: c.id, Index: place.WriteName(), Routing: place.Routing}
}

var errAuthorityExpired = errors.New("the claim was written too long ago to authorise a write")

// authorised is the gate of a document's create. The batcher asks it just before the request leaves.
type authorised call

// MaySend keeps release C true: no write starts later than half of Horizon after its claim's.
func (a *authorised) MaySend() error {
	if time.Since(a.ownSent) >= a.guard.registry.Horizon()/2 {
		return errAuthorityExpired
	}
	return a.retrier.MaySend()
}
