package protocol

// A data stream takes a create only through its name, so after a rollover a second write does not
// meet the first. The short life of a permit in create.go, and the check here, narrow that gap.

import "github.com/createonce/createonce/internal/fault"

// checkEarlierGenerations follows a 201 from a later generation than the claim's. The document is
// stored, so whatever goes wrong from here, the call succeeds.
func (c *Call) checkEarlierGenerations(stored *Sighting) *Action {
	c.setOutcome(Created, stored)
	c.deadline = max(c.deadline, c.now+c.rules.Grace)
	return c.readEarlierGenerations()
}

func (c *Call) readEarlierGenerations() *Action {
	action := c.enter(ReadingEarlierGenerations, ReadPlace)
	action.Place, action.Before = c.claim.Place, c.result.Doc.Index
	action.Detail, action.Tidy = c.detail(false), true
	return action
}

func (c *Call) earlierGenerationsRead(a *Answer) *Action {
	switch {
	case a.Class.Transient() && c.timeLeft() > 0:
		return c.after(c.nextWait(), (*Call).readEarlierGenerations)
	case a.Class != fault.OK:
		c.events |= CopyUnchecked
		return c.done()
	case !a.Doc.exists():
		return c.done()
	}
	c.doc = a.Doc
	return c.takeCopyBack()
}

// takeCopyBack deletes the call's own copy. Only the later of two copies is ever taken back.
func (c *Call) takeCopyBack() *Action {
	action := c.deleteDoc(TakingCopyBack, &c.result.Doc)
	action.Tidy = true
	return action
}

func (c *Call) copyTakenBack(a *Answer) *Action {
	if a.Class.Transient() && c.timeLeft() > 0 {
		return c.after(c.nextWait(), (*Call).takeCopyBack)
	}
	if a.Class != fault.OK {
		c.events |= CopyLeft
	}
	if c.onlyLocates() && !c.Compare {
		return c.succeed(Located, &c.doc)
	}
	c.result.Outcome, c.result.Doc = Failed, Sighting{}
	return c.look() // its task is not done by another's document
}
