package protocol

import "github.com/createonce/createonce/internal/fault"

// Call is the state of the protocol for one request. It must not be copied while an action is out.
type Call struct {
	Request

	// What a driver reads after every step comes first, so that it shares cache lines.
	rules *Rules
	now   Instant
	state State
	pacing
	events    Events
	known     bool // whether the ID is a duplicate
	duplicate bool
	result    Result
	action    Action

	nonce     string
	target    *Target
	freshName bool // the target was looked up during this call
	asked     Place
	lookFirst bool
	setback   *Setback // of an earlier request in the same bulk

	ownWrites
	permit   permit
	outgoing Claim // of an action
	evidence
}

// ownWrites is what a call must remember of the writes that it has sent.
type ownWrites struct {
	permits   int
	usedOwner string // of the last claim under which it sent one
	mayLand   bool   // one that can make a document got no answer
	// leftTombstone means that a delete could not undo its write of the claim, so a tombstone of its version may be its own.
	leftTombstone bool

	doubt    *doubt    // a change that may have been applied
	deletion *deletion // a delete that was applied, and may have committed another call's move
	ownMove  *ownMove  // a move that it has begun

	refusedBy    string // an index that is blocked, or that the role may not write to
	refusal      error
	compares     bool // its reads compare the stored document with its body
	mappingRaces int
}

// Start begins the call. The seed spreads the retries of different calls apart.
func (c *Call) Start(rules *Rules, req Request, setback *Setback, now Instant, seed uint64) *Action {
	*c = Call{}
	c.Request, c.rules, c.setback, c.now = req, rules, setback, now
	c.compares = req.Compare && req.Kind == Create
	c.deadline, c.seed = now+rules.RetryFor, seed
	if c.isOutOfTurn() {
		return c.failOutOfTurn()
	}
	return c.resolve()
}

// Step takes the answer to the last action, and returns the next. That stays valid until the next step.
func (c *Call) Step(a *Answer, now Instant) *Action {
	c.now = now
	c.events = 0
	if a.Abandoned {
		return c.fail(Temporary, fault.EndedAfter(a.Err, c.cause))
	}
	c.answered.add(c.state)
	return c.hear(a)
}

// State says which answer the call is waiting for.
func (c *Call) State() State { return c.state }

// Action returns the action that is waiting for its answer.
func (c *Call) Action() *Action { return &c.action }

// Result is valid once the action is Done.
func (c *Call) Result() *Result { return &c.result }

// Events returns what the last step has to report, and the last cause of a retry.
func (c *Call) Events() (Events, error) { return c.events, c.cause }

// Asked returns the place that the request's name resolved to.
func (c *Call) Asked() Place { return c.asked }

// ResolvedSpace returns the ID space that the call works in, once its name is resolved.
func (c *Call) ResolvedSpace() string { return c.target.Space }

// Found returns the document that the call last read.
func (c *Call) Found() *Sighting { return &c.doc }

// InDoubt reports whether the call may have applied a change that is not safe to repeat.
func (c *Call) InDoubt() bool { return !c.Repeatable() && (c.doubt != nil || c.deletion != nil) }

// MayHaveWritten reports whether a call that ended now could have had an effect that it cannot report.
func (c *Call) MayHaveWritten() bool {
	return c.result.Unanswered || c.result.Outcome != Failed || c.deletion != nil || c.ownMove != nil && c.ownMove.readied
}

// Duplicate reports whether the ID was taken already, once the call has seen a sign of it.
func (c *Call) Duplicate() (duplicate, known bool) { return c.duplicate, c.known }

func (c *Call) observe(duplicate bool) {
	if !c.known {
		c.known, c.duplicate = true, duplicate
	}
}

// enter makes op the next action, for the caller to fill in.
func (c *Call) enter(state State, op Op) *Action {
	c.state = state
	c.action = Action{}
	c.action.Op, c.action.Tidy = op, c.ending
	c.action.NotAfter = c.deadline + c.rules.RequestTimeout // the last try may have to queue
	return &c.action
}

// writeClaim asks for a write of the claim.
func (c *Call) writeClaim(state State, op Op, claim *Claim) *Action {
	action := c.enter(state, op)
	c.outgoing = *claim
	action.Claim = &c.outgoing
	return action
}

// claimWritten takes an acknowledged write of the claim for the claim as it now is.
func (c *Call) claimWritten(a *Answer) {
	c.claim = c.outgoing.SentAt(a.Sent.Wall)
	c.claim.Version = a.Claim.Version
}

// writeDoc asks for a write of a document.
func (c *Call) writeDoc(state State, op Op, place Place) *Action {
	action := c.enter(state, op)
	action.Place = place
	return action
}

// deleteDoc asks for the delete of one version of a document.
func (c *Call) deleteDoc(state State, doc *Sighting) *Action {
	action := c.writeDoc(state, DeleteDoc, doc.Place)
	action.If = doc.Version
	return action
}

func (c *Call) succeed(outcome Outcome, doc *Sighting) *Action {
	c.setOutcome(outcome, doc)
	return c.done()
}

// setOutcome is for a call that has succeeded, and may still have something to tidy up.
func (c *Call) setOutcome(outcome Outcome, doc *Sighting) {
	c.result.Outcome, c.result.Doc = outcome, *doc
	c.result.Failure, c.result.Err = 0, nil
	c.doubt = nil
}

func (c *Call) done() *Action { return c.enter(Finished, Done) }
