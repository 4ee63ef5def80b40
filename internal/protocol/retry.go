package protocol

import (
	"errors"
	"fmt"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// pacing spaces a call's tries, and ends it when its time is up.
type pacing struct {
	deadline Instant
	ending   bool // the result is set, and the call only tidies up
	seed     uint64
	waits    int
	cause    error // the last reason to try again

	watched      Version // the claim as last read
	watchedSince Instant
}

// retry goes on with next after a wait, if the failure may pass. Otherwise it ends the call.
func (c *Call) retry(a *Answer, next func(*Call) *Action) *Action {
	if a.Class.Transient() || a.Class == fault.Conflict {
		return c.backOff(a.Err, next)
	}
	return c.failWith(a.Class, a.Err)
}

// backOff goes on with next after a wait, while there is time left.
func (c *Call) backOff(cause error, next func(*Call) *Action) *Action {
	c.events |= Retried
	// What the engine said explains more than the call's own troubles that followed from it.
	if c.cause == nil || !errors.Is(cause, errTooLate) {
		c.cause = cause
	}
	switch d := c.doubt; {
	case c.timeLeft() > 0:
		return c.after(c.nextWait(), next)
	case d != nil && !d.mayLand && !d.isLastLook && !c.ending:
		// The engine has throttled a change. One more look turns "unknown" into "send it again".
		c.doubt = new(*d)
		c.doubt.isLastLook = true
		return c.look()
	default:
		return c.fail(Temporary, c.cause)
	}
}

// waitFor looks again in a while, and at the latest when another call's time is up.
func (c *Call) waitFor(left time.Duration, doing string, place Place) *Action {
	switch {
	case c.timeLeft() > 0:
		return c.after(min(left, c.nextWait()), (*Call).look)
	case c.mayLand:
		return c.fail(Temporary, c.cause) // the other call may be this one
	default:
		return c.fail(Pending, fmt.Errorf("another call is %s it to %s", doing, place.Quoted()))
	}
}

// pending ends a call that can go on only when some writes have expired.
func (c *Call) pending(why string, permitted time.Time) *Action {
	if !c.answered.has(Confirming) && c.permit.status != permitUnused {
		return c.confirm() // another call may have settled the claim since
	}
	until := permitted.Add(c.rules.Horizon + time.Second).UTC().Format(time.RFC3339)
	return c.fail(Pending, fmt.Errorf("%s, and an earlier write of it can land there until %s", why, until))
}

func (c *Call) timeLeft() time.Duration { return c.deadline - c.now }

// after delays an action, but not past the call's last moment to try.
func (c *Call) after(wait time.Duration, next func(*Call) *Action) *Action {
	c.freshName = false // an alias may be swapped meanwhile
	action := next(c)
	action.NotBefore = c.now + min(wait, c.timeLeft())
	return action
}

func (c *Call) nextWait() time.Duration {
	c.waits++
	return fault.Backoff(c.waits-1, fault.Jitter(c.seed+uint64(c.waits)<<48))
}

// failWith ends the call with an error that will not pass.
func (c *Call) failWith(class fault.Class, err error) *Action {
	if class == fault.Rejected {
		return c.fail(Rejected, err)
	}
	return c.fail(Stop, err)
}

// fail ends the call, once it has tidied up. Tidying up can fail too, which leaves the rest to the next caller.
func (c *Call) fail(failure Failure, err error) *Action {
	if c.ending {
		return c.done()
	}
	if c.InDoubt() && failure != Unknown {
		failure = Unknown
		if c.doubt != nil {
			err = c.doubt.cause
		}
	}
	c.result.Failure, c.result.Err = failure, err
	c.result.Unanswered = c.MayHaveWritten() || failure == Unknown
	c.beginEnding()
	switch {
	case c.permit.status == permitUnused:
		return c.undo()
	case c.permit.status == permitUnacknowledged, c.ownMove != nil, c.deletion != nil:
		return c.look()
	default:
		return c.done()
	}
}

// beginEnding gives a call that has its result a little time to tidy up.
func (c *Call) beginEnding() {
	if !c.ending {
		c.ending = true
		c.deadline = c.now + min(c.rules.Grace, c.rules.RetryFor)
	}
}

// rejected ends a call whose body was refused, unless the engine may take the same body a moment later.
func (c *Call) rejected(a *Answer) *Action {
	const furtherOffers = 2
	switch {
	case a.MappingRace && c.mappingRaces < furtherOffers:
		c.mappingRaces++
		return c.backOff(a.Err, (*Call).startAgain)
	case c.Kind == Upsert && c.action.CopiesSource:
		// The engine has not seen the upsert's own body, so its caller must not discard that.
		return c.fail(Stop, errCopyRefused(c.action.Place, a.Err))
	default:
		return c.fail(Rejected, a.Err)
	}
}
