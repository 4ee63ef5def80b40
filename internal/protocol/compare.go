package protocol

// This file tells a repeat from a collision, for a call that leaves the stored document as it is.
//
// The stored source can differ from a true repeat: a pipeline rewrites it, a mapping leaves fields out,
// and an update changes it. So a new claim also carries a fingerprint of the body that it was made for.

import "github.com/createonce/createonce/internal/fault"

// Content is all that the protocol knows of a request's body.
type Content interface {
	// Fingerprint is never zero. A replay seldom needs it, so it is computed only on demand.
	Fingerprint() uint32
}

// Likeness says how a request's body compares with the ID's document.
type Likeness uint8

// The findings. The zero value means that nobody has asked.
const (
	Repeat     Likeness = iota + 1 // the source or the fingerprint matches
	Different                      // neither does
	Uncompared                     // neither can tell
)

func (c *Call) fingerprint() uint32 {
	if c.Content == nil {
		return 0
	}
	return c.Content.Fingerprint()
}

// firstFingerprint returns that of the body with which the document was created, or zero if it is not known.
func (c *Call) firstFingerprint() uint32 {
	if c.standing != claimed || c.claim.Vacant || c.hasFalseFingerprint() {
		return 0
	}
	return c.claim.Fingerprint
}

// hasFalseFingerprint reports whether the call has claimed the ID for its body, and then met a document that had no claim.
func (c *Call) hasFalseFingerprint() bool {
	return c.claim.Fingerprint != 0 && c.permitMet(fault.Conflict)
}

// repeats reports whether the body is known to say what the document says, or once said.
func (c *Call) repeats() bool {
	first := c.firstFingerprint()
	return c.doc.Repeats || first != 0 && first == c.fingerprint()
}

// compare looks again, and this time reads the document's source.
func (c *Call) compare() *Action {
	c.compares = true
	return c.look()
}

// findLikeness returns nil once the result has its Likeness, if the request asks for that.
func (c *Call) findLikeness() *Action {
	switch {
	case !c.Compare:
	case !c.doc.Repeats && c.firstFingerprint() != 0 && !c.answered.has(Confirming):
		return c.confirm() // a second creator may have stored another body since the claim was read
	case c.repeats():
		c.result.Likeness = Repeat
	case !c.compares:
		return c.compare()
	case c.firstFingerprint() != 0 && !c.versioned(): // a later version need not be like the first
		c.result.Likeness = Different
	case c.doc.Source == "", c.Piped, c.doc.Version.Number > 1 && !c.versioned():
		c.result.Likeness = Uncompared
	case c.facts == nil || !c.facts.OfSource:
		return c.describe(Describing, Place{Index: c.doc.Index}, WithSource)
	case c.facts.PartialSource, c.facts.AltersSource:
		c.result.Likeness = Uncompared
	default:
		c.result.Likeness = Different
	}
	return nil
}

// leaveDocument ends a call whose body has not been stored. Its fingerprint must not stay in the claim,
// or a replay of that body would be called a repeat.
func (c *Call) leaveDocument(outcome Outcome, doc *Sighting) *Action {
	if !c.hasFalseFingerprint() || !doc.exists() {
		return c.succeed(outcome, doc)
	}
	c.setOutcome(outcome, doc)
	c.beginEnding()
	claim := c.claim
	claim.Fingerprint = 0
	return c.writeClaim(DroppingFingerprint, MendClaim, &claim)
}
