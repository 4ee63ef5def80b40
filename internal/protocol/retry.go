package protocol

import (
	"errors"
	"time"

	"github.com/createonce/createonce/internal/fault"
)

// pacing spaces a call's tries, and ends it when its time is up.
type pacing struct {
	began     Instant
	tidyUntil Instant
	seed      uint64
	waits     int
	cause     error // the last reason to try again
}

// retry goes on with next after a wait, if the failure may pass. Otherwise it ends the call.
func (c *Call) retry(a *Answer, next func(*Call) *Action) *Action {
	if a.Class.Transient() {
		return c.backOff(a.Err, next)
	}
	return c.failWith(a)
}

// backOff goes on with next after a wait, while there is time left.
func (c *Call) backOff(cause error, next func(*Call) *Action) *Action {
	c.events |= Retried
	// What the engine said explains more than the call's own troubles that followed from it.
	if c.cause == nil || !errors.Is(cause, errTooLate) && !errors.Is(cause, errClaimVanished) {
		c.cause = cause
	}
	if c.timeLeft() <= 0 {
		return c.fail(Temporary, c.cause)
	}
	return c.after(c.nextWait(), next)
}

func (c *Call) timeLeft() time.Duration { return c.began + c.rules.RetryFor - c.now }

// after delays an action, but not past the call's last moment to try.
func (c *Call) after(wait time.Duration, next func(*Call) *Action) *Action {
	action := next(c)
	action.NotBefore = c.now + min(wait, c.timeLeft())
	return action
}

func (c *Call) nextWait() time.Duration {
	c.waits++
	return fault.Backoff(c.waits-1, fault.Jitter(c.seed+uint64(c.waits)<<48))
}

// failWith ends the call with an answer that will not pass.
func (c *Call) failWith(a *Answer) *Action {
	if a.Class == fault.Rejected {
		return c.fail(Rejected, a.Err)
	}
	return c.fail(Stop, a.Err)
}

// fail ends the call, once it has tidied up its claim.
func (c *Call) fail(failure Failure, err error) *Action {
	if c.doubt != nil {
		failure, err = Unknown, c.doubt
	}
	c.result.Failure, c.result.Err = failure, err
	return c.tidyUp()
}

// startAgain makes this a new call, with a new nonce and a fresh resolution. Only the deadline carries over.
func (c *Call) startAgain() *Action {
	c.attempt = attempt{}
	action := c.resolve()
	action.Fresh = true
	return action
}

// rejected ends the call, unless the engine may take the same body from a fresh start.
func (c *Call) rejected(a *Answer) *Action {
	const freshStarts = 2
	next := (*Call).reportRejection
	c.cause = a.Err
	if a.MappingRace && c.mappingRaces < freshStarts {
		c.mappingRaces++
		next = (*Call).offerAgain
	}
	if c.holder && c.sends == 1 && !a.MayBeStored {
		return c.releaseOwn("its body was rejected", next) // release A
	}
	return next(c)
}

func (c *Call) reportRejection() *Action { return c.fail(Rejected, c.cause) }

func (c *Call) offerAgain() *Action { return c.backOff(c.cause, (*Call).startAgain) }
