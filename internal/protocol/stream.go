package protocol

// A data stream takes a create only through its name, so after a rollover a second write does not
// meet the first. The short authority in create.go, and the two reads here, narrow that gap.

import "github.com/createonce/createonce/internal/fault"

// readBeforeRepeat follows a 429, which can come for a write that was stored.
func (c *Call) readBeforeRepeat() *Action {
	action := c.ask(ReadPlace, (*Call).checkRoleIfAbsent)
	action.Place = c.own.Place
	return action
}

func (c *Call) checkRoleIfAbsent(a *Answer) *Action {
	switch {
	case a.Class != fault.OK:
		return c.retry(a, (*Call).readBeforeRepeat)
	case a.Doc.Presence != Absent:
		return c.look()
	}
	action := c.ask(CheckRole, (*Call).repeatIfRoleSeesAll)
	action.Place = c.own.Place
	return action
}

func (c *Call) repeatIfRoleSeesAll(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).readBeforeRepeat)
	}
	return c.write()
}

// checkEarlier follows a 201 from a later generation than the claim's. The document is stored, so
// whatever goes wrong from here, the call succeeds.
func (c *Call) checkEarlier(stored *Sighting) *Action {
	c.result.Outcome, c.result.Doc = Created, *stored
	c.tidyUntil = c.now + max(c.timeLeft(), c.rules.Grace)
	return c.readEarlier()
}

func (c *Call) readEarlier() *Action {
	action := c.tidy(ReadPlace, (*Call).earlierWasRead)
	action.Place, action.Before = c.own.Place, c.result.Doc.Index
	action.Detail = c.detail(Existence)
	return action
}

func (c *Call) earlierWasRead(a *Answer) *Action {
	if a.Class != fault.OK || a.Doc.Presence != Present {
		return c.repeatOrEnd(a, (*Call).readEarlier)
	}
	c.doc = a.Doc
	return c.deleteCopy()
}

// deleteCopy takes back the call's own copy. Only the later of two copies is ever taken back.
func (c *Call) deleteCopy() *Action {
	action := c.tidy(DeleteDoc, (*Call).copyWasDeleted)
	action.Place, action.If = c.result.Doc.Place, c.result.Doc.Version
	return action
}

func (c *Call) copyWasDeleted(a *Answer) *Action {
	if a.Class.Transient() && c.now < c.tidyUntil {
		return c.repeatOrEnd(a, (*Call).deleteCopy)
	}
	if a.Class != fault.OK {
		c.events |= CopyLeft
	}
	if c.Kind == Replace || c.Fetch {
		c.result.Outcome, c.result.Doc = Failed, Sighting{}
		return c.look() // its task is not done by another's document
	}
	return c.succeed(Located, &c.doc)
}

func (c *Call) repeatOrEnd(a *Answer, next func(*Call) *Action) *Action {
	if !a.Class.Transient() || c.now >= c.tidyUntil {
		return c.done()
	}
	action := next(c)
	action.NotBefore = min(c.now+c.nextWait(), c.tidyUntil)
	return action
}
