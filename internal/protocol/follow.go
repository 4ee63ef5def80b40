package protocol

// This file follows a document that a shrink, a reindex or a restore has moved, and finds one that
// a backfill has not claimed yet.

import "github.com/createonce/createonce/internal/fault"

// mayBeOutdated reports whether the document may live in a covered index that the claim does not name.
func (c *Call) mayBeOutdated() bool {
	switch {
	case !c.read.Exists():
		return false
	case c.doc.Uncovered, c.doc.Presence == IndexGone:
		return true
	default:
		return c.doc.Presence == Absent && (c.expired() || c.read.Predates(c.facts.Created))
	}
}

func (c *Call) search() *Action {
	action := c.ask(Search, (*Call).wasSearched)
	action.Detail = c.detail(WithRouting)
	return action
}

// wasSearched keeps what the claim's place showed if there is no other copy. A document in an
// uncovered index still counts, as an alias with no write flag leaves its index at each rollover.
func (c *Call) wasSearched(a *Answer) *Action {
	c.searched = true
	switch {
	case a.Class != fault.OK:
		return c.retry(a, (*Call).look)
	case a.Doc.Presence == Present:
	case c.doc.Presence == Present && c.changes() && !c.versioned():
		// Another call may have followed the document and deleted it, which this rewrite then shows.
		// A versioned write makes one of its own.
		return c.follow()
	default:
		return c.judge()
	}
	wasAbsent := c.doc.Presence == Absent
	c.doc = a.Doc
	switch {
	case c.doc.Place == c.read.Place, !c.Claims() && !c.changes():
		return c.judge()
	case wasAbsent:
		action := c.ask(CheckRole, (*Call).followIfRoleSeesAll)
		action.Place = c.read.Place
		return action
	default:
		return c.follow()
	}
}

// followIfRoleSeesAll keeps a role that only cannot see the document from pointing its claim at a stray.
func (c *Call) followIfRoleSeesAll(a *Answer) *Action {
	if a.Class == fault.OK {
		return c.follow()
	}
	return c.followed(a)
}

// follow points the claim at the copy. It need not wait for Horizon: a late write to the old place
// would be a second copy either way.
func (c *Call) follow() *Action {
	action := c.ask(MendClaim, (*Call).followed)
	action.Claim = c.read.PointedAt(c.doc.Place)
	return action
}

// followed holds a change back until the claim is mended. After a delete, the retired copy would count again.
func (c *Call) followed(a *Answer) *Action {
	switch {
	case a.Class == fault.OK:
		if c.action.Claim.Place != c.read.Place {
			c.events |= Followed
		}
		c.read = c.action.Claim
		c.read.Version = a.Claim.Version
		return c.judge()
	case !c.changes():
		return c.judge()
	case a.Class == fault.Conflict:
		return c.backOff(a.Err, (*Call).look)
	default:
		return c.retry(a, (*Call).look)
	}
}

// searchUnclaimed comes before a claim while a backfill is unfinished, as the ID may have a document.
func (c *Call) searchUnclaimed() *Action {
	action := c.search()
	c.hear = (*Call).unclaimedWasSearched
	return action
}

func (c *Call) unclaimedWasSearched(a *Answer) *Action {
	switch {
	case a.Class != fault.OK:
		return c.retry(a, (*Call).look)
	case !c.Claims():
		c.doc = a.Doc
		return c.judge()
	case a.Doc.Presence == Present:
		return c.adopt(a.Doc.Place)
	default:
		action := c.ask(CheckRole, (*Call).claimIfRoleSeesAll)
		action.Everywhere = true
		return action
	}
}

func (c *Call) claimIfRoleSeesAll(a *Answer) *Action {
	if a.Class != fault.OK {
		return c.retry(a, (*Call).look)
	}
	return c.claim()
}

// adopt gives an existing document its claim.
func (c *Call) adopt(place Place) *Action {
	c.triedClaim = true
	action := c.ask(MendClaim, (*Call).adopted)
	action.Claim = Claim{ID: c.ID, Place: place}
	return action
}

func (c *Call) adopted(a *Answer) *Action {
	if a.Class == fault.OK || a.Class == fault.Conflict {
		return c.look()
	}
	return c.retry(a, (*Call).look)
}
