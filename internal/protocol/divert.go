package protocol

// This file says which copy a request with a name reaches, and where its body may go.

import (
	"fmt"

	"github.com/createonce/createonce/internal/fault"
)

// prefersName reports whether a copy in the indices that the name stands for comes before the
// claim's. Any copy answers a plain create.
func (c *Call) prefersName() bool { return c.Name != "" && (c.Kind != Create || c.Fetch) }

func (c *Call) isWhereNamed() bool {
	if !c.read.Exists() && c.doc.Presence == Present && c.target.Includes(c.doc.Place) {
		return true // a guess or a search has read the stored routing
	}
	return c.doc.Presence == Present && c.target.Includes(c.doc.Place) && c.doc.Routing == c.asked.Routing
}

// needsFreshName reports whether a cached resolution is too old to act on. An alias may have just
// been swapped, and a change to the index that it left would be lost.
func (c *Call) needsFreshName() bool {
	if c.freshTarget || !c.prefersName() || c.doc.Presence != Present {
		return false
	}
	return c.changes() && c.target.IsAlias || !c.target.Includes(c.doc.Place)
}

func (c *Call) refreshName() *Action {
	action := c.ask(Resolve, (*Call).nameRefreshed)
	action.Fresh = true
	return action
}

func (c *Call) nameRefreshed(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	if err := c.aimAt(a.Target); err != nil {
		return c.fail(Rejected, err)
	}
	if !c.read.Exists() && !c.target.Includes(c.doc.Place) {
		return c.look() // the guess was at an index that the name has left
	}
	return c.judge()
}

func (c *Call) readNamed() *Action {
	action := c.ask(ReadNamed, (*Call).namedWasRead)
	action.Place, action.Claim = c.asked, c.read
	action.Indices = c.target.Members
	action.Detail = c.detail(WithRouting)
	if c.doc.Presence == Present && c.target.Includes(c.doc.Place) {
		action.Indices = []string{c.doc.Index} // only the routing differs
	}
	return action
}

func (c *Call) namedWasRead(a *Answer) *Action {
	c.namedRead = true
	if a.Class != fault.OK || a.Doc.Presence != Present {
		return c.hearThenJudge(a)
	}
	if c.changes() && c.doc.Presence == Present && c.doc.Uncovered && a.Doc.Index != c.doc.Index {
		// This is the moved document, which a search cannot see until a refresh.
		c.doc = a.Doc
		return c.follow()
	}
	c.isStray = c.doc.Presence == Present || c.placeErr != nil
	c.doc, c.placeErr = a.Doc, nil
	return c.judge()
}

// outOfBounds reports whether Confine keeps the request from the place's index.
func (c *Call) outOfBounds(place Place) bool {
	return c.rules.Confine && c.Name != "" && !c.target.Includes(place)
}

// changesRouting reports whether Confine keeps the request from the place's routing. A delete need not name one.
func (c *Call) changesRouting(place Place) bool {
	named := c.Kind != Delete || c.asked.Routing != ""
	return c.rules.Confine && named && place.Routing != c.asked.Routing
}

func (c *Call) needsConsent(place Place) bool {
	return c.rules.AskToDivert && c.Name != "" && !place.Same(c.asked)
}

func (c *Call) mustAskUser(place Place) bool { return c.needsConsent(place) && !c.userAsked }

func (c *Call) askUser(place Place) *Action {
	action := c.ask(AskToDivert, (*Call).userAnswered)
	action.Place = place
	return action
}

func (c *Call) userAnswered(a *Answer) *Action {
	c.userAsked, c.userAllows = true, a.Allowed
	return c.hearThenJudge(a)
}

func (c *Call) mayWriteAt(place Place) bool {
	if c.outOfBounds(place) || c.changesRouting(place) {
		return false
	}
	return !c.needsConsent(place) || c.userAllows
}

func describePlace(place Place) string {
	if place.Routing == "" {
		return fmt.Sprintf("%q", place.WriteName())
	}
	return fmt.Sprintf("%q under routing %q", place.WriteName(), place.Routing)
}
