package protocol

// This file says what one request on an ID means for the next, when they wait for each other.

import (
	"errors"
	"fmt"
)

// Setback is a request that was not carried out, and that later ones on its ID must not overtake.
type Setback struct {
	Request
	// Failure is Rejected for a move that was refused for good. Otherwise the request will be sent again.
	Failure Failure
	Err     error
	// NotStoredAt is set if nothing was refused, and the body only did not go to the place that it asked for.
	NotStoredAt Place
}

// Setback returns what the later requests of a bulk must know, once the call is done. It may be nil.
func (c *Call) Setback() *Setback {
	result := &c.result
	switch {
	case c.isOutOfTurn():
		return c.setback
	case result.Outcome == Failed && result.Failure != Rejected:
		return &Setback{Request: c.Request, Failure: result.Failure, Err: result.Err}
	case result.Outcome == Failed && c.Offers() && c.setback == nil:
		return c.notStored()
	case result.From.Index != "":
		return nil
	default:
		return c.setback
	}
}

var errOutOfTurn = errors.New("an earlier request on this ID must be sent again first")

// isOutOfTurn reports whether the call would overtake one that is to be sent again, and that could then undo it.
func (c *Call) isOutOfTurn() bool {
	earlier := c.setback
	switch {
	case earlier == nil, earlier.Failure == Rejected, earlier.Kind == Create && c.Kind == Create:
		return false
	case earlier.versioned() && c.versioned():
		return errors.Is(earlier.Err, ErrMoveRefused) // otherwise their versions order them
	default:
		return true
	}
}

func (c *Call) failOutOfTurn() *Action {
	if c.setback.Failure == Stop {
		return c.fail(Stop, fmt.Errorf("%w: %w", errOutOfTurn, c.setback.Err))
	}
	return c.fail(Temporary, errOutOfTurn)
}

func (c *Call) noteRefusedMove() {
	c.setback = &Setback{Request: c.Request, Failure: Rejected}
}

// noteNotStored is for a duplicate or a stale write. The engine would have stored one whose document is out of reach.
func (c *Call) noteNotStored() {
	if c.Offers() && c.setback == nil && !c.target.Includes(c.doc.Place) {
		c.setback = c.notStored()
	}
}

func (c *Call) notStored() *Setback {
	place := Place{Index: c.asked.Index, Stream: c.asked.Stream}
	if place.Index == "" {
		place.Index = c.Name
	}
	return &Setback{Request: c.Request, Failure: Rejected, NotStoredAt: place}
}

// isHeldBack reports whether the call must leave the document alone. After "write it to B" has been
// refused, "delete it from A" would leave nothing. Another try of the same move may go on.
func (c *Call) isHeldBack() bool {
	switch earlier := c.setback; {
	case earlier == nil, earlier.Failure != Rejected:
		return false
	case earlier.NotStoredAt.Index == "":
		return earlier.Kind != c.Kind || earlier.Name != c.Name || earlier.Routing != c.Routing
	case c.Kind != Delete, earlier.versioned() && c.versioned() && c.Version > earlier.Version:
		return false
	default:
		// A delete that reaches B as well is meant to leave nothing.
		return c.Name != earlier.Name && !c.target.Includes(earlier.NotStoredAt)
	}
}

func (c *Call) failHeldBack() *Action {
	return c.fail(Rejected, fmt.Errorf("%w to %q, as an earlier request asked, so this one was not carried out", ErrMoveRefused, c.setback.Name))
}

// Share ends a call with the result of the one that it has waited for, if that answers it too.
// It takes the place of Start.
func (c *Call) Share(req Request, earlier *Call, sameBody bool) bool {
	result := &earlier.result
	switch {
	case req.Kind != Create, !result.HasDocument(), !result.Doc.Version.IsSet() && result.Outcome == Unchanged:
		return false
	case req.Name != earlier.Name && (earlier.target == nil || !earlier.target.OnlySpace):
		return false // the same ID may be another dataset's
	case req.Fetch && (!earlier.Fetch || result.Doc.Source == "" || req.Name != earlier.Name), earlier.SkipRouting && !req.SkipRouting:
		return false
	}
	likeness := result.Likeness
	if result.Outcome == Created && earlier.Content != nil {
		likeness = Repeat
	}
	if req.Compare && (!sameBody || likeness == 0) {
		return false
	}
	*c = Call{Request: req, setback: earlier.Setback()}
	c.result = Result{Outcome: Located, Private: result.Private, Doc: result.Doc}
	if req.Compare {
		c.result.Likeness = likeness
	}
	c.result.Doc.Shards = Shards{}
	return true
}

// ShareFailure is Share for a call that has waited long behind one that is just like it, and that gave up.
// Otherwise a thousand calls for one blocked ID would each retry for RetryFor, one after another.
func (c *Call) ShareFailure(req Request, earlier *Call) bool {
	result := &earlier.result
	if result.Outcome != Failed || result.Failure == Rejected || req.Name != earlier.Name || req.Routing != earlier.Routing {
		return false
	}
	*c = Call{Request: req}
	c.result = Result{Failure: result.Failure, Err: result.Err}
	if result.Failure == Unknown {
		c.result.Failure = Temporary // this one was never sent
	}
	return true
}
