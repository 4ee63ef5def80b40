package protocol

import (
	"github.com/createonce/createonce/internal/fault"
)

// Call is the state of the protocol for one request. It may be copied between steps.
type Call struct {
	Request

	// What a driver reads after every step comes first, so that it shares cache lines.
	rules *Rules
	now   Instant
	hear  func(*Call, *Answer) *Action // what to do with the action's answer
	pacing
	doubt     error // why an Update or Delete may have been applied
	events    Events
	known     bool // whether the ID is a duplicate
	duplicate bool
	result    Result
	action    Action

	releasedFrom, releasedFor string

	mappingRaces int
	leftIndex    string // an index that refuses writes, whose claim this call released
	leftErr      error  // the refusal
	metBlock     bool   // a change met a write block, and has looked again

	attempt
}

// attempt is what a call forgets when it starts again.
type attempt struct {
	nonce       string
	target      *Target
	freshTarget bool // it was resolved during this call
	asked       Place
	lookFirst   bool
	mustClaim   bool // a read found no claim
	triedClaim  bool
	vacant      Claim // one that may be released, and that the next claim is to overwrite

	own     Claim   // the last acknowledged write of the claim; nothing else authorises a send
	ownSent Instant // when that write was sent
	holder  bool    // the call may release own
	inDoubt bool    // a claim with this nonce may be stored, unacknowledged
	sends   int     // writes of the document that may have reached the engine
	sawDoc  bool

	refusal   error // the write block, or lack of a privilege, that a send met
	refusedAt Instant

	watched      Version // the claim as last seen
	watchedSince Instant

	afterRelease func(*Call) *Action
	evidence
}

// Start begins the call. The seed spreads the retries of different calls apart.
func (c *Call) Start(rules *Rules, req Request, now Instant, seed uint64) *Action {
	*c = Call{}
	c.Request, c.rules, c.now = req, rules, now
	c.began, c.seed = now, seed
	return c.resolve()
}

// Step takes the answer to the last action, and returns the next. That stays valid until the next step.
func (c *Call) Step(a *Answer, now Instant) *Action {
	c.now = now
	c.events = 0
	if a.Abandoned {
		return c.fail(Temporary, fault.EndedAfter(a.Err, c.cause))
	}
	return c.hear(c, a)
}

// Action returns the action that is waiting for its answer.
func (c *Call) Action() *Action { return &c.action }

// Result is valid once the action is Done.
func (c *Call) Result() *Result { return &c.result }

// Events returns what the last step has to report, and the last cause of a retry.
func (c *Call) Events() (Events, error) { return c.events, c.cause }

// Asked returns the place that the request's name resolved to.
func (c *Call) Asked() Place { return c.asked }

// Found returns the document that the call last read.
func (c *Call) Found() *Sighting { return &c.doc }

// InDoubt reports whether an Update or Delete may have been applied.
func (c *Call) InDoubt() bool { return c.doubt != nil }

// LastRelease says for which index the call last released a claim, and why.
func (c *Call) LastRelease() (index, why string) { return c.releasedFrom, c.releasedFor }

// Duplicate reports whether the ID was taken already, once the call has seen a sign of it.
func (c *Call) Duplicate() (duplicate, known bool) { return c.duplicate, c.known }

func (c *Call) observe(duplicate bool) {
	if !c.known {
		c.known, c.duplicate = true, duplicate
	}
}

// ask makes op the next action, for the caller to fill in.
func (c *Call) ask(op Op, hear func(*Call, *Answer) *Action) *Action {
	c.action = Action{}
	c.action.Op = op
	c.action.NotAfter = c.began + c.rules.RetryFor + c.rules.RequestTimeout // the last try may have to queue
	c.hear = hear
	return &c.action
}

func (c *Call) succeed(outcome Outcome, doc *Sighting) *Action {
	c.result.Outcome = outcome
	c.result.Doc = *doc
	return c.done()
}

func (c *Call) done() *Action { return c.ask(Done, nil) }

// changes reports whether the document that the call finds is going to be changed.
func (c *Call) changes() bool {
	return c.Kind == Replace || c.Kind == Update || c.Kind == Delete || c.Mend
}

// detail is what the call needs to know of a document, if it needs at least so much.
func (c *Call) detail(least Detail) Detail {
	if c.Fetch || c.Kind == Update {
		return WithSource
	}
	return least
}
