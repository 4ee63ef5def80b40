package protocol

// This file says which documents a request reaches: those in the indices that its name stands for.

import (
	"github.com/createonce/createonce/internal/fault"
)

// onlyLocates reports whether any copy, anywhere, answers the request.
func (c *Call) onlyLocates() bool { return c.Kind == Create && !c.Fetch }

// prefersName reports whether a copy under the request's own name comes before the claim's.
// So deleting a stray copy by its index deletes that copy.
func (c *Call) prefersName() bool { return c.Name != "" && !c.onlyLocates() }

// reaches reports whether the request reaches a place. It need not name a routing, but one that it names must fit.
func (c *Call) reaches(place Place) bool {
	return c.Name == "" || c.target.Includes(place) && c.routingFits(place)
}

func (c *Call) routingFits(place Place) bool {
	return c.asked.Routing == "" || c.asked.Routing == place.Routing
}

// reachesDocument also allows another routing if the engine would find the document under it,
// unless an alias has fixed the routing, as it does for a tenant.
func (c *Call) reachesDocument() bool {
	return c.reaches(c.doc.Place) || c.sameShard && c.target.Routing == ""
}

// aliasExcludes reports whether the request's alias fixes another routing than the place has.
func (c *Call) aliasExcludes(place Place) bool {
	return c.target.Routing != "" && c.target.Routing != place.Routing
}

// needsFreshName reports whether the remembered meaning of the name is too old to act on.
// An alias may have just been swapped, and a change to the index that it left would be lost.
func (c *Call) needsFreshName() bool {
	switch {
	case c.freshName, c.Name == "":
		return false
	case c.doc.Presence == IndexGone:
		return c.claims() || c.target.Indirect
	case c.onlyLocates(), c.skipsNamedRead():
		return false // it looks the name up beside its write of the claim
	default:
		return c.target.Indirect || c.target.Missing || c.doc.exists() && !c.target.Includes(c.doc.Place)
	}
}

func (c *Call) refreshName(state State) *Action {
	action := c.enter(state, Resolve)
	action.Fresh, action.MakeIndex = true, state == MakingIndex
	return action
}

func (c *Call) nameRefreshed(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	if c.state == MakingIndex && !a.Target.Missing {
		c.deadline += c.now - a.Sent.Mono // hundreds of new indices take minutes, and that is no reason to give up
	}
	if a.Target.Space != c.target.Space {
		return c.resolved(a) // what the call has read was about another ID
	}
	if err := c.aimAt(a.Target); err != nil {
		return c.fail(Rejected, err)
	}
	if c.answered.has(ConfirmingGuess) && !c.reaches(c.doc.Place) {
		return c.look() // the guess has read an index that the name has left
	}
	return c.decide()
}

// skipsNamedRead reports whether the call goes on to create, where a copy at its place would answer with a 409.
func (c *Call) skipsNamedRead() bool {
	isFree := !c.claim.Exists() || c.claim.Vacant || c.ownsClaim()
	return isFree && c.Offers() && !c.doc.exists() && c.target.Unwritable == nil && !c.mayMeetUnclaimed()
}

// mayMeetUnclaimed reports whether a document that has no claim could be harmed or doubled, unless the call reads first.
// Every document whose ID the engine has generated is one.
func (c *Call) mayMeetUnclaimed() bool {
	switch {
	case c.Kind == Create:
		return false
	case c.target.Routing != "" && (c.Kind == Upsert || c.versioned()):
		return true // no 409 would keep these off another tenant's document in the same shard
	default:
		return len(c.target.Members) > 1 && c.GeneratedID
	}
}

func (c *Call) needsNamedRead() bool {
	if !c.prefersName() || c.answered.has(ReadingNamed) || c.target.Missing || c.skipsNamedRead() {
		return false
	}
	return !c.doc.exists() || !c.target.Includes(c.doc.Place)
}

// needsDestinationRead reports whether a Relocate takes the document from one index of an alias to its write index.
// Without a read of that index, the move would take an unclaimed document there for its own copy, and overwrite it.
func (c *Call) needsDestinationRead() bool {
	if c.Kind != Relocate || c.answered.has(ReadingDestination) || c.target.Unwritable != nil {
		return false
	}
	return c.doc.exists() && c.target.Includes(c.doc.Place) && c.doc.Index != c.asked.Index
}

func (c *Call) readNamed(state State, indices []string) *Action {
	action := c.enter(state, ReadNamed)
	action.Place, action.Indices = c.asked, indices
	action.Routings = []string{c.asked.Routing}
	if c.claim.Exists() && c.claim.Routing != c.asked.Routing {
		action.Routings = append(action.Routings, c.claim.Routing) // a copy that a reindex made has it
	}
	action.Detail = c.detail(true)
	return action
}

// elsewhereRead hears what a read of other places than the claim's has found.
func (c *Call) elsewhereRead(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	found := &a.Doc
	if !c.isDocument(found) {
		return c.decide()
	}
	c.doc = *found
	switch {
	case c.claim.Exists() && found.Place == c.claim.Place:
		c.atClaim = *found // its creator has stored it meanwhile
	case c.atClaim.exists() && !c.atClaim.Uncovered, c.placeErr != nil:
		c.standing = stray
	case !c.claim.Exists() && !c.target.Backfilling && !c.versioned():
		c.standing = stray // as is every document whose ID the engine has generated
	default:
		c.standing = misplaced
	}
	c.placeErr = nil
	return c.decide()
}

// isDocument tells a document from the copy that the claim's move has made.
func (c *Call) isDocument(found *Sighting) bool {
	isCopy := c.claim.Move != nil && (found.Same(c.claim.Move.To) || c.atTarget.exists() && found.Same(c.atTarget.Place))
	return found.exists() && !isCopy
}

// needsRoutingRead reports whether the document is in the request's index, under another routing.
func (c *Call) needsRoutingRead() bool {
	if !c.prefersName() || c.answered.has(ReadingRouting) || !c.doc.exists() {
		return false
	}
	return c.target.Includes(c.doc.Place) && c.doc.Routing != c.asked.Routing
}

// readRouting reads the document's index under the request's routing. If both routings lead to one
// shard there is only one document, and a move would delete its own copy.
func (c *Call) readRouting() *Action {
	action := c.enter(ReadingRouting, ReadNamed)
	action.Place = c.doc.Place
	action.Indices, action.Routings = []string{c.doc.Index}, []string{c.asked.Routing}
	action.Detail = c.detail(true)
	return action
}

func (c *Call) routingRead(a *Answer) *Action {
	switch {
	case a.Class != fault.OK:
		return c.retry(a, (*Call).look)
	case !c.isDocument(&a.Doc):
	case a.Doc.Routing == c.doc.Routing:
		c.sameShard = true
	default:
		c.doc, c.standing = a.Doc, stray
		c.sameShard = a.Doc.Routing != c.asked.Routing
	}
	return c.decide()
}
