package protocol

// This file finds a document that a shrink, a reindex or a restore has moved, or that a backfill
// has not claimed yet, and points the claim at it.

import (
	"fmt"

	"github.com/createonce/createonce/internal/cluster/series"
	"github.com/createonce/createonce/internal/fault"
)

// needsSearch reports whether the document may be in a covered index that the claim does not name.
// An archiver can move a document a moment after it was stored, so a claim's age does not matter.
func (c *Call) needsSearch() bool {
	switch {
	case c.answered.has(Searching), c.placeErr != nil:
		return false
	case c.Kind == Delete && c.doubt != nil && c.doc.Presence == Absent:
		return c.claim.Exists() && !c.claim.Vacant // its index may have been copied, deleted and made again
	case c.Name != "" && !c.claims() && c.Kind != Relocate:
		return false // it has read all that it reaches
	case c.doc.exists():
		return c.doc.Uncovered
	case !c.claim.Exists():
		return c.target.Backfilling && c.Kind != Release
	case c.ownsClaim():
		return c.mustSearchEverywhere()
	default:
		return !c.claim.Vacant
	}
}

// mustSearchEverywhere reports whether finding nothing counts only for a role that sees every covered
// index. A young claim with no document is mostly a dead creator's, and finishing that must not need a wider role.
func (c *Call) mustSearchEverywhere() bool {
	return !c.claim.Exists() || c.expired(&c.claim.Writes) || c.atClaim.Presence == IndexGone || c.atClaim.Uncovered
}

func (c *Call) search() *Action {
	action := c.enter(Searching, Search)
	action.Detail, action.Everywhere = c.detail(true), c.mustSearchEverywhere()
	if c.claim.Move != nil {
		action.Place = c.claim.Move.To
	}
	return action
}

// isLeftBehind reports whether the only document is in an index that is no longer covered, and does
// not count for this request. Its owner is about to drop that index, so "it is stored" would lose it.
// One of the same series still counts, as an alias with no write flag leaves its index at each rollover.
func (c *Call) isLeftBehind() bool {
	return c.doc.exists() && (c.doc.Disowned || c.doc.Uncovered && c.claims() && !series.Same(c.doc.Index, c.asked.Index))
}

// follow points the claim at the document. It need not wait for Horizon: a late write to the old
// place would be a second copy either way.
func (c *Call) follow() *Action {
	// A role that only cannot see the claimed document must not point its claim at a stray.
	if c.atClaim.Presence == Absent && !c.answered.has(CheckingRoleToFollow) {
		return c.checkRole(CheckingRoleToFollow, &c.atClaim)
	}
	claim := c.claim.PointedAt(c.doc.Place)
	claim.ID = c.ID
	return c.writeClaim(Following, MendClaim, &claim)
}

func (c *Call) roleToFollowChecked(a *Answer) *Action {
	switch {
	case a.Class.Transient():
		return c.retry(a, (*Call).look)
	case a.Class != fault.OK && c.Changes() && !c.reaches(c.doc.Place):
		return c.fail(Stop, a.Err)
	case a.Class != fault.OK:
		c.standing = stray
	}
	return c.decide()
}

// followed holds a change back until the claim is mended. After a delete, a retired copy would count again.
func (c *Call) followed(a *Answer) *Action {
	switch {
	case a.Class == fault.OK:
		if c.claim.Exists() {
			c.events |= Followed
		}
		c.claimWritten(a)
		c.atClaim, c.standing = c.doc, claimed
	case c.Kind == Create:
		c.standing = stray
	default:
		return c.retry(a, (*Call).look)
	}
	return c.decide()
}

func errIndexGone(index string) error { return fmt.Errorf("%w: %q", ErrIndexGone, index) }
